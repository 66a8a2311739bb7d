"""Uncertainty from the size of a row's gradient."""

from collections.abc import Collection

from torch import Tensor

from skuq.base import (
    NetworkClassifier,
    estimator,
    one_of,
    parameter,
)
from skuq.nn.aggregation import AGGREGATIONS
from skuq.nn.gradients import GradientScorer
from skuq.nn.network import Model
from skuq.nn.reductions import summarise_classes
from skuq.training.prediction import Predictor


@estimator
class GradientUncertaintyClassifier(NetworkClassifier):
    """A plain network that is unsure where learning its own prediction would change it most.

    The ``"gradient"`` measure aggregates a row's gradient, over all trainable parameters, of
    the loss against the predicted label. ``"gradient_l1"``, ``"gradient_std"`` and so on give
    any aggregation without another fit.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Oberdiek, Rottmann and Gottschalk, "Classification Uncertainty of Deep Neural Networks
    Based on Gradient Information", 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import GradientUncertaintyClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GradientUncertaintyClassifier(random_state=0).fit(X[::6], y[::6])
    >>> l1, l2 = model.predict_uncertainty(X), model.predict_uncertainty(X, "gradient_l2")
    >>> bool((l1 >= l2).all())
    True
    """

    aggregation: str = parameter(
        default="l1",
        kind='{"l1", "l2", "min", "max", "mean", "std"}',
        allowed=[one_of(*AGGREGATIONS)],
        doc='How the gradient becomes a scalar. "min" is negated, so that higher still means '
        'less sure. "mean" is signed, and a poor measure.',
    )

    def _measures(self) -> tuple[str, ...]:
        return "gradient", *super()._measures(), *(f"gradient_{name}" for name in AGGREGATIONS)

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        asked = {
            name: name.partition("_")[2] or self.aggregation
            for name in names
            if name.startswith("gradient")
        }
        if not asked:
            return super()._make_predictor(model, names)
        score = GradientScorer(model.networks[0], list(asked.values()))

        def predict(X: Tensor) -> dict[str, Tensor]:
            logits, scores = score(model.scaler(X))
            return summarise_classes(logits[None], names) | dict(zip(asked, scores.T, strict=True))

        return predict
