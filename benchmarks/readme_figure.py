"""Draw the README's picture from the published table."""

import pandas as pd

from benchmarks.pairs import RESULTS
from skuq.study.figures import curve_panels, png_bytes

if __name__ == "__main__":
    results = pd.read_csv(RESULTS / "cifar10-subset" / "results.csv")
    figure = curve_panels(results, ["accuracy", "test_ece", "auc_test_ood"])
    figure.suptitle("Trained from scratch on CIFAR-10, with SVHN as unfamiliar input (subsets)")
    (RESULTS.parent / "figures" / "lowshot-cifar10.png").write_bytes(png_bytes(figure))
