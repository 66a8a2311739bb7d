"""The resumable study: its run, its folder and its report."""
