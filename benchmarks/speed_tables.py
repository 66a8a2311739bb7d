"""Read the tables of docs/speed.rst from a saved output of ``make bench``."""

import re

from benchmarks.pairs import RESULTS

# In a pattern, # is the figure, and * skips to the next match of what follows.
_PEERS = [
    ("Embedding 12-megapixel JPEGs", "a transformers loop", "12-megapixel*skuq is #x"),
    ("Embedding small photos", "a transformers loop", "320 by 240*skuq is #x"),
    ("Embedding short texts", "a transformers loop", "Short texts*skuq is #x"),
    ("Predicting with 50 draws", "torch-uncertainty 0.13", "torch_uncertainty*skuq is #x"),
    ("", "the same, tuned", "torch_uncertainty*-last*skuq is #x"),
    ("", "baal 2.1 with its cache", "baal*skuq is #x"),
    ("", "the same, tuned", "baal*-last*skuq is #x"),
    ("The gradient score", "an autograd loop", "autograd*skuq is #x"),
    ("", "the same, tuned", "autograd*-last*skuq is #x"),
    ("Fitting the ConvNet", "skorch 1.4", "trained on*skuq is #x"),
    ("", "the same, tuned", "trained on*-last*skuq is #x"),
    ("Fitting five small MLPs", "skorch 1.4", "MLPs fitted*skuq is #x"),
    ("", "the same, tuned", "MLPs fitted*fused*skuq is #x"),
    ("", "``MLPClassifier``", "MLPClassifier*skuq is #x"),
]
_COSTS = [
    (
        "``skuq predict``, 100 rows",
        "importing pandas and ``sklearn.ensemble``",
        "# times importing",
    ),
    (
        "``skuq predict``, 100,000 rows",
        "importing torch too, and copying the file",
        "# times those",
    ),
    ("Reading 40 rows of 20,000 columns", "``pandas.read_csv``", "# times pandas.read_csv"),
    ("One row's decisions, for classes", "a forest's ``predict_proba``", "LowShotClassifier: #"),
    ("One row's decisions, for a number", "the same", "LowShotRegressor: #"),
    ("All decisions for 50,000 rows, from 1,000 labels", "the same", "for 50,000 rows*s, #"),
    ("``LowShotClassifier``'s fit, 100 × 50", "a forest's fit", "(100, 50)*s, #"),
    ("The same, 1,000 × 50", "a forest's fit", "(1000, 50)*s, #"),
    ("The same, 100 × 7,000", "a forest's fit", "(100, 7000)*s, #"),
    ("The same, 150 classes × 5 × 384", "logistic regression's fit", "150 classes*s, #"),
    ("The same, with a pool of 10,000 × 384", "``LabelSpreading``'s fit", "pool of 10,000*s, #"),
    ("The same, 100 small images", "the deep ensemble's fit", "# times the deep"),
    ("``LowShotRegressor``'s fit, 500 × 10", "a Gaussian process's fit", "500 rows: # times"),
    ("Dropout's 50 draws", "the baseline's one", "MCDropoutClassifier takes #x"),
    ("A study of six trials", "its fits and predictions", "6 trials takes #x"),
    ("Bookkeeping for one of 4,000 trials", "for one of 400", "of 4,000: #"),
]
_AMOUNTS = {
    "Fitting ``LowShotClassifier`` on 100 × 50": "(100, 50), over a forest's: # s",
    "Fitting ``LowShotRegressor`` on 50 × 10": "  50 rows: # s",
    "The same on 5,000 × 10": "  5,000 rows: # s",
    "Memory for embedding 1,000 photos": "  1,000 photos: # MB",
    "The same for 10,000": "  10,000 photos: # MB",
    "Memory for predicting 10,000 images": "predict 10,000*s, # MB",
    "The same for 100,000": "predict 100,000*s, # MB",
    "Memory for fitting on 500 images": "fit 500 *s, # MB",
    "The same for 5,000": "fit 5,000*s, # MB",
}
_GROWTH = re.compile(r"  (.+), ([\d,]+ and [\d,]+): (.+); (.+)")


def speed_tables() -> list[list[list[str]]]:
    """Return each table's rows, the header first."""
    output = (RESULTS / "speed.txt").read_text(encoding="utf-8")

    def figure(pattern: str) -> str:
        expression = re.escape(pattern).replace(r"\*", ".*?").replace(r"\#", r"(\d[\d.]*)")
        printed = re.search(expression, output, re.DOTALL)[1]
        value = float(printed)
        return printed if value < 2 else f"{value:.{0 if value >= 10 else 1}f}"

    def ratios(rows: list[tuple[str, str, str]]) -> list[list[str]]:
        return [[work, rival, figure(pattern)] for work, rival, pattern in rows]

    amounts = [[work, f"{figure(each)} {each.split()[-1]}"] for work, each in _AMOUNTS.items()]
    return [
        [["Work", "Peer", "Times as fast"], *ratios(_PEERS)],
        [["Work", "Against", "Times as long"], *ratios(_COSTS)],
        [["Work", "Sizes", "At the first", "At the second"], *map(list, _GROWTH.findall(output))],
        [["Work", "Amount"], *amounts],
    ]
