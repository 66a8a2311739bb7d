"""Keep a running study's tables current, at a cost per trial that does not grow with the study."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from skuq.study.folder import RESULTS, StudyFolder, Trial


class LiveTables:
    """Append each finished trial's rows, and write the tables whole only if they lack others."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self._are_current = False

    def add(self, trial: Trial) -> None:
        if self.folder.has_edited_tables:
            return
        path, were_current, self._are_current = self.folder.path, self._are_current, False
        # Windows locks a table that a spreadsheet has open.
        with suppress(PermissionError):
            new = self.folder.tables([trial])
            if not (were_current and all(_append(path / name, new[name]) for name in new)):
                # Meet a lock before the work of making the whole table.
                with suppress(FileNotFoundError):
                    (path / RESULTS).open("r+b").close()
                self.folder.write_tables(path)
            self._are_current = True


def _append(path: Path, rows: pd.DataFrame) -> bool:
    """Add whole rows or none; return False if the file is gone or lacks one of their columns."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8") as lines:
        columns = lines.readline().rstrip("\n").split(",")
    if not set(rows) <= set(columns):
        return False
    text = rows.reindex(columns=columns).to_csv(index=False, header=False, lineterminator="\n")
    with path.open("ab", buffering=0) as file:
        size, content = file.tell(), text.encode()
        if file.write(content) < len(content):
            # The disk is full. Writing the table whole will say so.
            file.truncate(size)
            return False
    return True
