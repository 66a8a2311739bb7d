"""Evidential deep learning: one pass predicts a distribution over the prediction."""

import math
from collections.abc import Collection

from torch import Tensor, nn

from skuq.base import (
    COUNT,
    NON_NEGATIVE,
    Loss,
    Network,
    NetworkClassifier,
    NetworkRegressor,
    estimator,
    one_of,
    parameter,
)
from skuq.base.regressor import MomentFunction
from skuq.nn import evidential
from skuq.nn.network import Model
from skuq.nn.reductions import Moments, summarise_classes
from skuq.training.prediction import Predictor


@estimator
class EvidentialClassifier(NetworkClassifier):
    """Predict a Dirichlet distribution over the probabilities, from evidence for each class.

    The evidence is the exponential of the network's output, where the paper uses a ReLU. The
    ``"vacuity"`` measure is 1 without any evidence, and falls towards 0 as the total grows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Sensoy, Kaplan and Kandemir, "Evidential Deep Learning to Quantify Classification
    Uncertainty", 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import EvidentialClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = EvidentialClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "vacuity").shape
    (178,)
    """

    risk: str = parameter(
        default="cross_entropy",
        kind='{"cross_entropy", "squared_error"}',
        allowed=[one_of(*evidential.RISKS)],
        doc="The loss whose mean under the Dirichlet is minimised.",
    )
    evidence_penalty: float = parameter(
        default=1.0,
        kind="float",
        allowed=[NON_NEGATIVE],
        doc="The weight of the penalty on evidence for wrong classes.",
    )
    annealing_epochs: int = parameter(
        default=10, kind="int", allowed=[COUNT], doc="The epochs over which that weight rises."
    )

    _has_draws = True

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        # The output is log(1 + evidence), whose softmax is the Dirichlet's mean.
        head = nn.Sequential(nn.Linear(n_features, self._n_outputs()), nn.Softplus())
        return Network(backbone, head)

    def _make_loss(self, n_rows: int) -> Loss:
        rows_to_anneal = int(self.annealing_epochs) * n_rows
        return evidential.DirichletLoss(self.risk, self.evidence_penalty, rows_to_anneal)

    def _measures(self) -> tuple[str, ...]:
        return "vacuity", *super()._measures()

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        draw = model.predictor()

        def predict(X: Tensor) -> dict[str, Tensor]:
            (log_alpha,) = draw(X)
            found = summarise_classes(log_alpha[None], {"entropy", *names})
            information = evidential.dirichlet_information(log_alpha)
            return found | {
                "vacuity": (math.log(log_alpha.shape[1]) - log_alpha.logsumexp(1)).exp(),
                "mutual_information": information,
                "expected_entropy": (found["entropy"] - information).clamp(min=0),
            }

        return predict


@estimator
class EvidentialRegressor(NetworkRegressor):
    """Predict a normal-inverse-gamma distribution over the target's mean and noise.

    Its shape stays above 2, where the paper has 1, so that the predicted variance stays moderate.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Amini, Schwarting, Soleimany and Rus, "Deep Evidential Regression", 2020.

    Examples
    --------
    >>> from skuq import EvidentialRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = EvidentialRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """

    loss: str = parameter(
        default="nll",
        kind='{"nll"}',
        allowed=[one_of("nll")],
        doc="This method always learns a noise level for each input.",
    )
    evidence_penalty: float = parameter(
        default=0.01,
        kind="float",
        allowed=[NON_NEGATIVE],
        doc="The weight of the penalty on a row's error times its evidence.",
    )

    def _n_outputs(self) -> int:
        return 4

    def _make_likelihood(self) -> Loss:
        return evidential.StudentLoss(self.evidence_penalty)

    def _make_moments(self, model: Model) -> MomentFunction:
        draw = model.predictor()

        def moments(X: Tensor) -> Moments:
            mean, count, shape, scale = evidential.normal_inverse_gamma(draw(X)[0])
            noise = scale / (shape - 1)
            return Moments(mean, epistemic=noise / count, aleatoric=noise)

        return moments
