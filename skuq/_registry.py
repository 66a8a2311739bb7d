"""The one list of skuq's methods. It imports none of them, so reading it needs no torch."""

from typing import NamedTuple


class Method(NamedTuple):
    """Where a method lives, and how plots draw it."""

    module: str
    classifier: str
    regressor: str | None
    colour: str
    marker: str


# The keys are the names on the command line, in the order of a study's table. The colours are
# Okabe and Ito's, with grey for their yellow, which is lost on white, and then three of
# Paul Tol's and a brown.
METHODS = {
    "baseline": Method(
        "methods.baseline", "BaselineClassifier", "BaselineRegressor", "#888888", "o"
    ),
    "dropout": Method(
        "methods.dropout", "MCDropoutClassifier", "MCDropoutRegressor", "#E69F00", "s"
    ),
    "dropconnect": Method(
        "methods.dropconnect", "MCDropConnectClassifier", "MCDropConnectRegressor", "#56B4E9", "D"
    ),
    "ensemble": Method(
        "methods.ensemble", "DeepEnsembleClassifier", "DeepEnsembleRegressor", "#0072B2", "^"
    ),
    "duq": Method("methods.duq", "DUQClassifier", None, "#009E73", "v"),
    "flipout": Method("methods.flipout", "FlipoutClassifier", "FlipoutRegressor", "#CC79A7", "P"),
    "gradient": Method("methods.gradient", "GradientUncertaintyClassifier", None, "#D55E00", "X"),
    "laplace": Method("methods.laplace", "LaplaceClassifier", "LaplaceRegressor", "#332288", "h"),
    "swag": Method("methods.swag", "SWAGClassifier", "SWAGRegressor", "#44AA99", ">"),
    "sngp": Method("methods.sngp", "SNGPClassifier", None, "#AA4499", "d"),
    "evidential": Method(
        "methods.evidential", "EvidentialClassifier", "EvidentialRegressor", "#663300", "8"
    ),
    "lowshot": Method(
        "estimators.lowshot", "LowShotClassifier", "LowShotRegressor", "#000000", "*"
    ),
}
METHOD_OF_CLASS = {
    class_name: name
    for name, method in METHODS.items()
    for class_name in (method.classifier, method.regressor)
    if class_name is not None
}
MODULE_OF_CLASS = {cls: METHODS[name].module for cls, name in METHOD_OF_CLASS.items()}
PAPER_METHODS = ("baseline", "dropout", "dropconnect", "ensemble", "duq", "flipout", "gradient")
# What a user would try first, as colours and markers. A study runs them beside the methods.
POOL_YARDSTICKS = {"spreading": ("#117733", "H"), "selftraining": ("#CC6677", "x")}
YARDSTICKS = {"linear": ("#882255", "<"), "forest": ("#999933", "p"), **POOL_YARDSTICKS}
