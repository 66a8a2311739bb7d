"""A study's folder: its settings, one file per trial, and the tables made from them."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from skuq._registry import METHODS, YARDSTICKS
from skuq._utils.notes import note
from skuq.io.files import PARTIAL_SUFFIX, write_atomically
from skuq.io.reading import CLASSIFICATION, REGRESSION
from skuq.io.results import as_csv
from skuq.model_selection.scoring import DETAIL
from skuq.study.tasks import TASKS, Task

FORMAT_VERSION = 4
# For each format, the ending that sets its trials apart once the folder is extended, and the
# methods that have changed since format 2; since format 3, only lowshot has. Outside the paper's
# protocol, format 1 also scored two methods on other confidences.
_ENDINGS = {1: "-0.1", 2: "-0.2", 3: "-0.3"}
_CHANGED = {CLASSIFICATION: ("laplace", "sngp", "lowshot"), REGRESSION: ("lowshot",)}
_SCORED_OTHERWISE_IN_FORMAT_1 = ("duq", "gradient")
_ORDER = [*METHODS, *YARDSTICKS, *(name + end for end in _ENDINGS.values() for name in METHODS)]
_MANIFEST_KEYS = {"settings": dict, "methods": dict, "commands": list, "about": dict}
RESULTS = "results.csv"
_MANIFEST, _LOCK = "study.json", ".lock"


class Trial(NamedTuple):
    """What names a row of the results."""

    method: str
    size: int
    trial: int


class StudyFolder:
    """The records in a folder. Only :func:`open_folder` may hand one out for adding trials."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: dict[str, Any] = {}
        self.records: dict[Trial, dict[str, Any]] = {}
        self.has_edited_tables = False
        self._replaced: set[Trial] = set()
        if not (path / _MANIFEST).exists():
            return
        self.manifest = _read_json(path / _MANIFEST, "format_version")
        if self.manifest["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"{path} has format version {self.manifest['format_version']}, and this skuq "
                f"reads up to {FORMAT_VERSION}. Upgrade skuq."
            )
        if not _is_sound(self.manifest):
            raise ValueError(f"{path / _MANIFEST} is damaged, or was not written by skuq.")
        before = {"task": CLASSIFICATION, "pool": None}
        self.manifest["settings"] = before | self.manifest["settings"]
        for file in sorted(path.glob("trials/[!.]*.json")):
            record = _read_record(file, self.task)
            if record is None:
                note(f"{file} is damaged and is left out. The study's command runs it again.")
            else:
                self.records[Trial(*(record[name] for name in self.task.keys))] = record

    @property
    def task(self) -> Task:
        return TASKS[self.manifest["settings"]["task"]]

    def claim(
        self, settings: dict[str, Any], methods: dict[str, dict[str, Any]], about: dict[str, Any]
    ) -> None:
        """Start a study here, or check that the one here has the same data and settings."""
        settings, methods = json.loads(json.dumps([settings, methods]))
        stored = self.manifest or {"settings": settings, "methods": {}, "commands": []}
        former = _former_names(stored.get("format_version"), stored["settings"])
        renamed = {former.get(name, name): each for name, each in stored["methods"].items()}
        stored = stored | {"methods": renamed}
        pairs = [("", stored["settings"], settings)] + [
            (f"{name} ", stored["methods"].get(name, {}), methods[name]) for name in methods
        ]
        for owner, old, new in pairs:
            for key in (key for key in old if key in new and old[key] != new[key]):
                values = (
                    "" if key.endswith(("data", "weights")) else f" ({old[key]}, not {new[key]})"
                )
                values = " settings (see --pool)" if key == "pool" else values
                raise ValueError(
                    f"{self.path} holds a study with other {owner}{key}{values}. "
                    "Repeat its settings, or choose another folder with --out."
                )
        self._set_apart(former)
        self.manifest = stored | {
            "format_version": FORMAT_VERSION,
            "settings": settings | stored["settings"],
            "methods": methods | stored["methods"],
            "about": {name: value for name, value in about.items() if name != "command"},
            "commands": list(dict.fromkeys([*stored["commands"], about["command"]])),
        }
        write_atomically(self.path / _MANIFEST, json.dumps(self.manifest, indent=1))
        (self.path / "trials").mkdir(exist_ok=True)

    def is_done(self, trial: Trial) -> bool:
        return "scores" in self.records.get(trial, {})

    def add(self, trial: Trial, outcome: dict[str, Any]) -> None:
        """Store a trial's scores, or its error."""
        record = self._keys(trial) | outcome
        record["checksum"] = _checksum(record)
        write_atomically(self._file(trial), json.dumps(record))
        self.records[trial] = record
        self._replaced.add(trial)

    def failures(self) -> dict[Trial, str]:
        return {key: each["error"] for key, each in sorted(self.records.items()) if "error" in each}

    def results(self) -> pd.DataFrame:
        """Return one row per finished trial."""
        return self.tables(self.records)[RESULTS]

    def tables(self, trials: Iterable[Trial]) -> dict[str, pd.DataFrame]:
        """Return these trials' rows of each of the folder's tables, by its file's name."""
        scores = self._scores(trials)
        has_ood = self.manifest["settings"].get("OOD data") is not None
        usual = [name for name in self.task.columns if has_ood or "ood" not in name]
        pcc = [name for name in scores if name.startswith("pcc")]
        tables = {RESULTS: scores.reindex(columns=[*self.task.keys, *usual, "fit_time", *pcc])}
        if any(":" in name for name in scores):
            tables["aggregations.csv"] = _by_aggregation(scores.set_index(self.task.keys))
        return tables

    def details(self) -> pd.DataFrame:
        """Return each trial's further scores: recall by class number, and its decisions' rates."""
        scores = self._scores(self.records).set_index(self.task.keys).filter(like=DETAIL)
        return scores.rename(columns=lambda name: name.removeprefix(DETAIL)).reset_index()

    def write_tables(self, out: Path) -> None:
        """Write each table, unless someone has typed into its file."""
        for name, table in self.tables(self.records).items():
            if not self._is_edited(out / name, table):
                write_atomically(out / name, as_csv(table))
                continue
            self.has_edited_tables = True
            note(
                f"{out / name} has been edited, so it is left as it is. For a current one, move it "
                f"away and run: skuq report {self.path}"
            )

    def _is_edited(self, file: Path, table: pd.DataFrame) -> bool:
        """Tell whether a file holds anything that the trials' records do not."""
        if not file.is_file() or not file.stat().st_size:
            return False
        keys = [name for name in table if name in (*self.task.keys, "aggregation")]
        try:
            found = pd.read_csv(file).set_index(keys).astype(float)
        except (KeyError, ValueError):
            return True
        recorded = table.set_index(keys).reindex(found.index)
        if not {*found} <= {*recorded} or found.index.to_frame().isna().any(axis=None):
            return True
        # A trial that was run again, or whose record is gone, is rightly out of date in the file.
        is_current = recorded.notna().any(axis=1) & ~found.index.isin(self._replaced)
        found, recorded = found[is_current], recorded.loc[is_current, found.columns]
        return not np.allclose(found, recorded.astype(float), equal_nan=True)

    def _keys(self, trial: Trial) -> dict[str, Any]:
        return dict(zip(self.task.keys, trial, strict=True))

    def _file(self, trial: Trial) -> Path:
        return self.path / "trials" / f"{'-'.join(map(str, trial))}.json"

    def _set_apart(self, former: dict[str, str]) -> None:
        """Each record is written again before it is removed, so a stop loses none."""
        for trial in [each for each in self.records if each.method in former]:
            renamed = trial._replace(method=former[trial.method])
            self.add(renamed, self.records.pop(trial) | self._keys(renamed))
            self._file(trial).unlink()

    def _scores(self, trials: Iterable[Trial]) -> pd.DataFrame:
        done = sorted(filter(self.is_done, trials), key=lambda t: (_ORDER.index(t[0]), t[1:]))
        rows = [self._keys(trial) | self.records[trial]["scores"] for trial in done]
        return pd.DataFrame(rows, columns=None if rows else self.task.keys)


def _former_names(version: Any, settings: dict[str, Any]) -> dict[str, str]:
    """Name the methods whose trials in a folder of this format measured something else."""
    if version not in _ENDINGS:
        return {}
    changed: tuple[str, ...] = ("lowshot",) if version == 3 else _CHANGED[settings["task"]]
    if version == 1 and settings["protocol"] != "paper":
        changed += _SCORED_OTHERWISE_IN_FORMAT_1
    return {name: name + _ENDINGS[version] for name in changed}


def _is_sound(manifest: dict[str, Any]) -> bool:
    return all(isinstance(manifest.get(key), kind) for key, kind in _MANIFEST_KEYS.items()) and (
        manifest["settings"].get("task", CLASSIFICATION) in list(TASKS)
    )


def _by_aggregation(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the gradient method's scores, with one row for each aggregation."""
    scores = scores.filter(like=":").dropna(how="all")
    names = [name.removeprefix("gradient_").split(":") for name in scores]
    scores.columns = pd.MultiIndex.from_tuples(names, names=["aggregation", None])
    return scores.stack("aggregation", future_stack=True).droplevel("method").reset_index()


def _checksum(record: dict[str, Any]) -> int:
    content = {key: value for key, value in record.items() if key != "checksum"}
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _read_record(file: Path, task: Task) -> dict[str, Any] | None:
    """Return a trial's record, unless it is cut off or edited. Format 1 had no checksum."""
    try:
        record = _read_json(file, *task.keys)
        method, size, number = (record[name] for name in task.keys)
        is_sound = (
            record.get("checksum", _checksum(record)) == _checksum(record)
            and file.stem == f"{method}-{size:d}-{number:d}"
            and method in _ORDER
            and all(isinstance(each, str) for each in record.get("environment", {}).values())
            and (
                isinstance(record.get("error"), str)
                or all(
                    isinstance(record["scores"][key], float)
                    for key in {task.quality, *record["scores"]}
                )
            )
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return record if is_sound else None


def _read_json(path: Path, *required: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        return content | {name: content[name] for name in required}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or was not written by skuq ({error!r}).") from error


def read_folder(path: Path) -> StudyFolder:
    """Return a study to look at. Its records are whole at any time, so no lock is needed."""
    if not (path / _MANIFEST).exists():
        raise ValueError(f"{path} holds no study: it has no {_MANIFEST}.")
    return StudyFolder(path)


@contextmanager
def open_folder(path: Path) -> Iterator[StudyFolder]:
    """Hold the folder against other processes. The system frees the lock if this one dies."""
    if not (path / _MANIFEST).exists() and (path.is_file() or any(path.glob("[!.]*"))):
        raise ValueError(f"{path} is in use and holds no study. Choose another with --out.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise OSError(f"Another skuq process is already running in {path}.") from error
    with lock:
        folder = StudyFolder(path)
        for leftover in [
            *path.glob(f".*{PARTIAL_SUFFIX}"),
            *path.glob(f"trials/.*{PARTIAL_SUFFIX}"),
        ]:
            leftover.unlink()
        yield folder
