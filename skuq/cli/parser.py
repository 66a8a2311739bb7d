"""The commands' arguments."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from skuq import __version__
from skuq._registry import METHODS, YARDSTICKS
from skuq.io import OPEN_IN_EXCEL


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _Command(_Parser):
    """Lets options stand between MODEL and DATA, although the first may be left out."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_parsing:
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


class _Once(argparse.Action):
    """Refuse a second value, which would silently replace the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option} is given twice, and takes one value")
        setattr(namespace, self.dest, values)


class _Files(argparse.Action):
    """Collect files, but not the marks of open workbooks that a pattern such as *.xlsx finds."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        files = [each for each in values if not Path(each).name.startswith(OPEN_IN_EXCEL)]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *files])


def _number(kind: type, is_valid: Callable[[Any], bool], expected: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if is_valid(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return convert


_COUNT = _number(int, lambda value: value >= 1, "a whole number of at least 1")
_SEED = _number(int, lambda value: 0 <= value < 2**32, "a whole number from 0 to 4294967295")
_JOBS = _number(int, lambda value: value != 0, "a number of processes, or -1 for all cores")
_SHARE = _number(float, lambda value: 0 < value < 1, "a number between 0 and 1")
_COST = _number(float, lambda value: 0 < value < math.inf, "a number above 0")
_COLUMN: dict[str, Any] = {"action": _Once, "metavar": "COLUMN"}
_TARGETS: dict[str, Any] = {"action": "append", "dest": "targets", "metavar": "COLUMN"}
_SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+"}
_FILES: dict[str, Any] = {"action": _Files, "nargs": "+"}
_COLUMNS: dict[str, Any] = _SEVERAL | {"metavar": "COLUMN"}
_DATA = (
    "a CSV, TSV, Excel, Parquet or JSON Lines file, an .npz, a folder of images, or one of "
    "digits, wine, breast-cancer, fashion-mnist, mnist, cifar10 and svhn"
)
_SCORES = "use only another system's scores: a column for each class, or one for two classes"
_OUT = ".csv, .tsv, .xlsx, .parquet or .jsonl; default:"


def _class_share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SHARE, such as ill=0.1")
    return name, _SHARE(share)


def _class_cost(text: str) -> tuple[str, float]:
    name, _, cost = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not LABEL=C, such as ill=10")
    return name, _COST(cost)


def _class_description(text: str) -> tuple[str, str]:
    # A label such as <=50K holds the sign itself.
    if not (found := re.fullmatch(r"(.*?[^<>])=(.*\S.*)", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"{text!r} is not LABEL=TEXT, such as 'B=a rusty bolt'")
    return found[1], found[2]


def _goal(text: str) -> tuple[str, str]:
    name, _, goal = text.rpartition("=")
    if goal not in ("max", "min"):
        raise argparse.ArgumentTypeError(f"{text!r} is not max, min or the like of yield=max")
    return name, goal


def _class_rate(text: str) -> tuple[str, float]:
    name, _, rate = text.rpartition("=")
    return name, _SHARE(rate)


def _add_machine(parser: argparse.ArgumentParser, parallel: bool) -> None:
    add = parser.add_argument_group("where it runs").add_argument
    add("--device", default="auto", metavar="D", help="auto (the default), cpu, cuda or cuda:N")
    add("--data-home", metavar="DIR", help="where the named image sets are kept")
    if parallel:
        add("--n-jobs", type=_JOBS, metavar="N", help="trials at once (default: all cores or GPUs)")
        add("--threads", type=_COUNT, default=1, metavar="N", help="threads per trial (default: 1)")
        add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")


def _add_reading(parser: argparse.ArgumentParser, training: bool, any_task: bool = True) -> None:
    add = parser.add_argument_group("reading your files").add_argument
    has_novelty = parser.prog.endswith(" fit")
    if training and any_task:
        add("--target", **_TARGETS, help="the column to predict; repeat it for several")
        add("--group", **_COLUMN, help="the column that says whose rows belong together")
        add(
            "--task",
            choices=("classification", "regression", *["novelty"] * has_novelty),
            help="whether a numeric target holds classes or measurements, if it could be either"
            + "; novelty learns from good examples alone" * has_novelty,
        )
    elif training:
        add("--target", **_COLUMN, help="a column with the labels that are known already")
    if training:
        add("--drop", **_COLUMNS, help="columns to leave out")
        add(
            "--keep",
            **_COLUMNS,
            help="columns to use although they look like identifiers or counters",
        )
        add("--categorical", **_COLUMNS, help="columns whose numbers are categories")
        add("--text", **_COLUMNS, help="columns of free text, whatever they look like")
        add(
            "--image-size",
            type=_COUNT,
            metavar="PIXELS",
            help="train from a folder's pixels, at this size",
        )
    add(
        "--decimal", choices=(".", ","), metavar="MARK", help="a table's decimal mark, if ambiguous"
    )
    add("--dates", choices=("day-first", "month-first"), help="the dates' order, if ambiguous")
    add("--no-header", action="store_true", help="a table's columns are named 1, 2 and so on")
    add("--allow-new", **_COLUMNS, help="columns that may hold only new values")
    add("--encoding", metavar="NAME", help="a table's encoding (default: UTF-8)")


def _add_training(
    parser: argparse.ArgumentParser, has_epochs: bool = True, any_task: bool = True
) -> None:
    add = parser.add_argument
    add(
        "--features",
        metavar="NAME",
        help="the Hugging Face model that embeds a folder's images or a table's free text, in "
        "place of the default; facebook/dinov2-small is the quick choice for photos, and none "
        "trains from the pixels or words",
    )
    if has_epochs:
        add(
            "--backbone",
            metavar="NAME",
            help="a Hugging Face model that the neural methods fine-tune on the photos or texts",
        )
        add("--epochs", type=_COUNT, metavar="N", help="passes over the rows (default: its own)")
    add("--seed", type=_SEED, default=0, metavar="N", help="fixes every draw (default: 0)")
    _add_reading(parser, training=True, any_task=any_task)


def _add_study(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help=f"{_DATA} (default: digits, with 7 8 9 as OOD)")
    add(
        "--test",
        action=_Once,
        metavar="DATA",
        help="a test set (default: DATA's own, or the rows not drawn)",
    )
    unfamiliar = parser.add_mutually_exclusive_group().add_argument
    unfamiliar("--ood", action=_Once, metavar="DATA", help="out-of-distribution rows or images")
    unfamiliar(
        "--ood-classes", action="extend", nargs="+", metavar="C", help="classes to hold out as OOD"
    )
    names = [*METHODS, *YARDSTICKS]
    add(
        "--methods",
        nargs="+",
        choices=names,
        metavar="NAME",
        help=f"any of {' '.join(names)} (default: the paper's seven, lowshot, linear and forest; "
        "with --pool also spreading and selftraining)",
    )
    size = parser.add_mutually_exclusive_group().add_argument
    sizes: dict[str, Any] = {"nargs": "+", "type": _COUNT, "metavar": "N"}
    size("--spc", **sizes, help="samples per class (default: 1 5 10 50)")
    size("--rows", **sizes, help="training rows, for a numeric target (default: 20 50 100 200)")
    add("--pool", action="store_true", help="give each trial other rows, without their labels")
    add("--trials", type=_COUNT, default=5, metavar="K", help="draws per size (default: 5)")
    add(
        "--protocol",
        choices=("auto", "paper", "defaults"),
        default="auto",
        help="auto is the paper's settings on its four image sets, else the estimators' defaults",
    )
    add("--out", metavar="DIR", help="the study's folder (default: skuq-study-<DATA's name>)")
    _add_training(parser)
    _add_machine(parser, parallel=True)


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a study's folder")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--out", required=True, metavar="MODEL", help="the file to write")
    add("--method", choices=list(METHODS), default="lowshot", help="default: lowshot")
    add(
        "--class-prior",
        action="extend",
        nargs="+",
        type=_class_share,
        metavar="NAME=SHARE",
        help="the classes' real shares, if the training rows do not have them",
    )
    add("--labels", **_FILES, metavar="FILE", help="files from skuq suggest, filled in")
    add("--unlabelled", **_FILES, metavar="DATA", help="further rows or images, with no labels")
    add(
        "--describe",
        **_SEVERAL,
        type=_class_description,
        metavar="LABEL=TEXT",
        help="what a class of photos or texts is, where its name does not say",
    )
    add(
        "--cost",
        **_SEVERAL,
        type=_class_cost,
        metavar="LABEL=C",
        help="what missing a case of a class costs; the others cost 1",
    )
    add("--report", action=_Once, metavar="FILE", help="also write a web page about the model")
    add("--scores", **_COLUMNS, help=_SCORES)
    _add_training(parser)
    _add_machine(parser, parallel=False)


def _add_suggest(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="without one, the rows chosen cover the data")
    add("data", metavar="DATA", help="the rows or images to choose from")
    add("--n", type=_COUNT, default=20, metavar="N", help="how many to choose (default: 20)")
    add("--out", default="to-label.csv", metavar="FILE", help=f"{_OUT} to-label.csv")
    add("--labels", **_FILES, metavar="FILE", help="earlier files, whose answered rows are done")
    add(
        "--goal",
        **_SEVERAL,
        type=_goal,
        metavar="[TARGET=]max|min",
        help="choose experiments that may give the highest or the lowest number",
    )
    _add_training(parser, has_epochs=False)
    _add_machine(parser, parallel=False)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from skuq fit or skuq.save")
    add("data", metavar="DATA", help="rows or images like those the model was fitted on")
    add("--target", **_COLUMN, help="a column of known answers (default: the model's target)")
    add("--scores", **_COLUMNS, help="the scores' columns, if they are not named as in fitting")
    add("--report", action=_Once, metavar="FILE", help="a web page of what a detector flags")
    _add_reading(parser, training=False)
    _add_machine(parser, parallel=False)
    add("--out", default="predictions.csv", metavar="FILE", help=f"{_OUT} predictions.csv")
    rate: dict[str, Any] = {"type": _SHARE, "metavar": "P"}
    add("--confidence-level", **rate, default=0.9, help="of label sets and intervals (0.9)")
    add("--false-alarm-rate", **rate, help="of novelty flags (0.05)")
    add(
        "--error-rate",
        action="extend",
        nargs="+",
        type=_class_rate,
        metavar="[LABEL=]R",
        help="among accepted rows, and of a class's cases accepted as another; a bare R is for "
        "the classes not named (0.05)",
    )


def _add_audit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="the rows or images that all need a label")
    add("--out", required=True, metavar="FOLDER", help="for the sheets to fill in, and the result")
    add("--model", action=_Once, metavar="MODEL", help="a model to start from (default: none)")
    add("--labelled", action=_Once, metavar="DATA", help="what MODEL learned, to learn it again")
    add("--error-rate", type=_SHARE, default=0.05, metavar="R", help="among unseen rows (0.05)")
    add("--confidence-level", type=_SHARE, default=0.95, metavar="C", help="of the proof (0.95)")
    add("--scores", **_COLUMNS, help=_SCORES)
    _add_training(parser, has_epochs=False, any_task=False)
    _add_machine(parser, parallel=False)


def _add_paper(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("figures", nargs="+", type=int, choices=range(1, 8), metavar="FIGURE", help="from 1 to 7")
    add("--full", action="store_true", help="the paper's whole grid: nine sizes and five trials")
    add("--spc", nargs="+", type=_COUNT, metavar="N", help="samples per class (default: 1 5 10)")
    add("--trials", type=_COUNT, metavar="K", help="draws per size (default: 3)")
    add("--cifar10", default="cifar10", metavar="NPZ", help="a subset to use in CIFAR-10's place")
    add("--svhn", default="svhn", metavar="NPZ", help="a subset to use in SVHN's place")
    add("--tables", metavar="DIR", help="draw from the CSV files in DIR instead of training")
    add("--out", default="skuq-paper", metavar="DIR", help="default: skuq-paper")
    _add_machine(parser, parallel=True)


# Each command's summary and arguments. The module of its name runs it.
_COMMANDS = {
    "study": ("compare the methods as the training rows grow", _add_study),
    "report": ("draw a study's report again", _add_report),
    "fit": ("train one method on all rows, and save it", _add_fit),
    "predict": ("predict labels or numbers with a saved model", _add_predict),
    "suggest": ("choose the rows or images to label next", _add_suggest),
    "audit": ("label every row, and prove how few of the labels are wrong", _add_audit),
    "paper": ("regenerate the figures of the published study", _add_paper),
}


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="skuq", description="Uncertainty for networks trained on few samples.")
    parser.add_argument("--version", action="version", version=f"skuq {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_Command
    )
    for name, (summary, add_arguments) in _COMMANDS.items():
        add_arguments(commands.add_parser(name, help=summary, description=summary.capitalize()))
    return parser
