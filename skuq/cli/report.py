"""``skuq report``: draw a study's report again."""

from argparse import Namespace
from pathlib import Path

from skuq.study.folder import open_folder
from skuq.study.report import write_report


def run(args: Namespace) -> None:
    with open_folder(Path(args.folder), create=False) as folder:
        print(f"{write_report(folder)}\n\nReport: {folder.path / 'report.html'}")
