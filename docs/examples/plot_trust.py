"""
Can this classifier be trusted?
===============================

Three checks on a model of five digits per class: is its confidence honest, does its uncertainty
find its mistakes, and does it notice digits that it never saw?
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skuq import LowShotClassifier
from skuq.model_selection import PerClassSubsampler
from skuq.plot import OODDisplay, ReliabilityDisplay, RiskCoverageDisplay

pixels, digits = load_digits(return_X_y=True)
X, y, X_unseen = pixels[digits < 7], digits[digits < 7], pixels[digits >= 7]
train, test = next(PerClassSubsampler(5, random_state=0).split(X, y))
model = LowShotClassifier(random_state=0).fit(X[train], y[train])

_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
ReliabilityDisplay.from_estimator(model, X[test], y[test], ax=axes[0, 0])
RiskCoverageDisplay.from_estimator(model, X[test], y[test], measure="max_prob", ax=axes[0, 1])
OODDisplay.from_estimator(model, X[test], X_unseen, ax=axes[1])
plt.show()
