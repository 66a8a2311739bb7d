"""
A threshold for a rare class
============================

With one ill case in ten, a threshold of 0.5 misses many of them. scikit-learn picks the
threshold with the best PCC on held-out folds, and the test rows judge it.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

from skuq import LowShotClassifier
from skuq.metrics import make_pcc_scorer, pcc_interval, pcc_score

X, y = make_classification(3000, 6, weights=[0.9], n_informative=4, class_sep=0.8, random_state=1)
y = np.array(["well", "ill"])[y]
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=250, stratify=y, random_state=0
)

tuned = TunedThresholdClassifierCV(
    LowShotClassifier(random_state=0),
    scoring=make_pcc_scorer(pos_label="ill"),
    store_cv_results=True,
).fit(X_train, y_train)
for threshold, model in (0.5, tuned.estimator_), (tuned.best_threshold_, tuned):
    predicted = model.predict(X_test)
    low, high = pcc_interval(y_test, predicted, random_state=0)
    pcc = pcc_score(y_test, predicted)
    print(f"Threshold {threshold:.2f}: PCC {pcc:.2f} ({low:.2f} to {high:.2f})")

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(tuned.cv_results_["thresholds"], tuned.cv_results_["scores"], color="k")
ax.axvline(tuned.best_threshold_, linestyle=":", color="grey")
ax.set(xlabel='Threshold on the probability of "ill"', ylabel="PCC on held-out folds")
plt.show()
