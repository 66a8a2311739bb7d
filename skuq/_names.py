"""The methods' names on the command line and in tables, in their fixed order."""

import unicodedata

CLASSIFIERS = {
    "baseline": "BaselineClassifier",
    "dropout": "MCDropoutClassifier",
    "dropconnect": "MCDropConnectClassifier",
    "ensemble": "DeepEnsembleClassifier",
    "duq": "DUQClassifier",
    "flipout": "FlipoutClassifier",
    "gradient": "GradientUncertaintyClassifier",
    "lowshot": "LowShotClassifier",
}
PAPER_METHODS = tuple(name for name in CLASSIFIERS if name != "lowshot")


def fold(name: object) -> str:
    """Reduce a user's name or label to what matters when matching: no case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\u200b", "").split()).casefold()
