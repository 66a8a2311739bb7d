"""
Where uncertainty lives
=======================

Entropy is high between the classes, and novelty away from the data. A regressor's noise grows
to the right, as the true noise does, and its band widens beyond the data.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from skuq import DeepEnsembleRegressor, LowShotClassifier
from skuq.datasets import make_sine
from skuq.plot import RegressionBandDisplay, UncertaintyMapDisplay

_, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
X, y = make_moons(40, noise=0.1, random_state=0)
classifier = LowShotClassifier(random_state=0).fit(X, y)
for ax, measure in zip(axes, ["entropy", "novelty"], strict=False):
    UncertaintyMapDisplay.from_estimator(classifier, X, y, measure=measure, ax=ax)
    ax.set_title(measure)

X, y = make_sine(100, random_state=0)
regressor = DeepEnsembleRegressor(random_state=0).fit(X, y)
RegressionBandDisplay.from_estimator(
    regressor, np.linspace(-6, 6, 200)[:, None], n_std=2, ax=axes[2]
)
axes[2].scatter(X, y, s=4, color="k")
plt.show()
