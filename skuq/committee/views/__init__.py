"""Ways to look at rows, which members share."""
