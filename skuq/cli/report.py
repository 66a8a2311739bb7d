"""``skuq report``: draw a study's report again."""

import tempfile
from argparse import Namespace
from pathlib import Path

from skuq._utils.notes import note
from skuq.study.folder import read_folder
from skuq.study.report import write_report


def run(args: Namespace) -> None:
    folder = read_folder(Path(args.folder))
    out = folder.path
    try:
        tempfile.TemporaryFile(dir=out).close()
    except OSError:
        out = Path(tempfile.mkdtemp(prefix="skuq-report-"))
        note(f"{folder.path} cannot be written to, so the report is in {out}.")
    print(f"{write_report(folder, out)}\n\nReport: {out / 'report.html'}")
