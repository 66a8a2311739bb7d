"""
Breaking a tie with cPSE
========================

Among networks of one depth whose accuracy is within 0.02 of the best, take the one with the
highest cPSE. The evidence for this rule is thin (see :doc:`/diagnostics`), so compare the gaps
between networks with the spread between an ensemble's members.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skuq import DeepEnsembleClassifier
from skuq.diagnostics import cpse

X, X_check, y, y_check = train_test_split(
    *load_digits(return_X_y=True), train_size=200, random_state=0
)
_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
accuracy, complexity = {}, {}
for width in 48, 96, 192:
    model = DeepEnsembleClassifier(
        hidden_layer_sizes=[width] * 5, max_epochs=30, lr=0.003, random_state=0
    )
    accuracy[width], result = model.fit(X, y).score(X_check, y_check), cpse(model)
    complexity[width] = result.value
    result.plot(ax, name=f"{width} units")
    print(f"{width} units: accuracy {accuracy[width]:.3f}, cPSE {result.value:.2f}", end=" ")
    print(f"± {result.member_values.std():.2f}")

tied = [width for width in accuracy if accuracy[width] >= max(accuracy.values()) - 0.02]
print("Chosen:", max(tied, key=complexity.get), "units")
plt.show()
