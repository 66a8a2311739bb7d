"""
Compare with any classifier
===========================

The study from Python, with a scikit-learn model beside skuq's on the same draws.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

from skuq import DeepEnsembleClassifier, LowShotClassifier
from skuq.model_selection import low_shot_curve
from skuq.plot import LowShotCurveDisplay

methods = {
    "lowshot": LowShotClassifier(),
    "ensemble": DeepEnsembleClassifier(),
    "naive Bayes": GaussianNB(),
}
X, y = load_breast_cancer(return_X_y=True)
table = low_shot_curve(methods, X, y, samples_per_class=[3, 10, 30], n_trials=3, random_state=0)

_, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for ax, metric in zip(axes, ["accuracy", "test_ece"], strict=True):
    LowShotCurveDisplay.from_results(table, metric=metric, ax=ax)
plt.show()
