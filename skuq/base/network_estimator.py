"""What every estimator shares: validation, seeding, training and batched prediction."""

import math
import os
from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from skuq._utils.arrays import ARRAY_CHECKS, check_pixel_range, check_row_shape, pixel_range
from skuq._utils.constraints import COUNT, POSITIVE, one_of
from skuq._utils.measures import MeasuresMixin
from skuq._utils.missing import check_labels
from skuq._utils.network_settings import NetworkSettings, UsualCount
from skuq._utils.parameters import check_parameters, estimator, parameter
from skuq._utils.scales import tame_wild_cells
from skuq._utils.seeds import draw_seed
from skuq.base.backbone import make_backbone
from skuq.base.pretrained import FrozenPart, as_sources, fit_encoder, is_pretrained, schedule
from skuq.nn.losses import Loss
from skuq.nn.network import Model, Network
from skuq.nn.scaling import Scaler
from skuq.nn.shortcuts import TensorFunction, shortcuts
from skuq.nn.tuned import TunedLayers, Unscaled
from skuq.preprocessing.pretrained.states import States
from skuq.training.batch_norm import refresh_batch_norm
from skuq.training.batching import TrainingRows, even_batches, to_tensor
from skuq.training.devices import resolve_device, seeded
from skuq.training.net import Net
from skuq.training.prediction import Predictor, predict_in_chunks

_VALUES_PER_CHUNK = 2**20
_MOST_ROWS_PER_CHUNK, _STATES_PER_CHUNK = 2048, 32
_FEWEST_ROWS_FOR_STATISTICS = 64
_FEATURE_LENGTH = 5.0


@estimator
class NetworkEstimator(MeasuresMixin, NetworkSettings, BaseEstimator):
    """What classifiers and regressors share: validation, seeding, training and prediction.

    Subclass it for a part that a method's classifier and regressor have in common.
    :doc:`/extending` describes the hooks.

    Parameters
    ----------
    {parameters}
    """

    backbone: Any = parameter(
        default="auto",
        kind='{"auto", "mlp", "convnet"}, str, path, Module or callable',
        allowed=[str, os.PathLike, callable],
        doc='What maps an input to features. "auto" is an MLP for tables and the ConvNet for '
        "images. The name or folder of a Hugging Face model, or such a model itself, is "
        "fine-tuned on texts, photos or their paths: see :doc:`/backbones`. Any other module is "
        "copied with its weights. A factory is called once per network, with the shape of one "
        "input if it takes an argument.",
    )
    max_epochs: int = parameter(
        default=UsualCount(100),
        kind="int",
        allowed=[COUNT],
        doc="Passes over the training rows. Unless this is given, a pretrained backbone takes 5, "
        "or as many as make 30 steps.",
    )
    batch_size: int = parameter(
        default=UsualCount(64),
        kind="int",
        allowed=[COUNT],
        doc="Rows per step. Unless this is given, a pretrained backbone takes at most 16.",
    )
    optimizer: Any = parameter(
        default=torch.optim.Adam,
        kind="class",
        allowed=[callable],
        doc="One of torch's optimizers. As in skorch, its settings are further parameters, such "
        "as ``optimizer__momentum=0.9``.",
    )
    backbone_layers: Any = parameter(
        default="auto",
        kind='"auto" or int',
        allowed=[one_of("auto"), COUNT],
        doc='How many of a pretrained backbone\'s last layers learn. "auto" is half of them for '
        "texts, and one for photos.",
    )
    backbone_lr: float = parameter(
        default=2e-4,
        kind="float",
        allowed=[POSITIVE],
        doc="The step size of those layers. ``lr`` is then that of the head.",
    )

    _attribute_docs = """
        encoder_ : PretrainedFeatures or None
            The pretrained backbone as it was before training, if there is one.
        """
    encoder_ = None
    _setting_prefix: ClassVar[str] = "optimizer__"
    _net_class: ClassVar[type[Net]]
    _has_draws: ClassVar[bool] = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train from fresh weights.

        Parameters
        ----------
        X : array-like
            A table of shape (n_samples, n_features), or images of shape (N, H, W),
            (N, C, H, W) or (N, H, W, C). A pretrained backbone takes what
            :class:`~skuq.preprocessing.PretrainedFeatures` takes: texts, photos or their paths.
        y : array-like of shape (n_samples,)
            The targets.

        Returns
        -------
        self
            The fitted estimator.
        """
        device = self._start_fit()
        inputs, targets = self._check_training_input(X, y)
        if self.standardize and not self.encoder_:
            inputs = tame_wild_cells(inputs, targets)
        with seeded(draw_seed(self.random_state), device):
            model = self._make_model()
            given: Any = (
                States(model.scaler.cut(device), inputs).keep_all()
                if isinstance(model.scaler, Unscaled)
                else to_tensor(inputs, device)
            )
            rows = self._training_rows(given, to_tensor(targets, device))
            self.net_: Net = self._train(model, rows)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and the optimizer's settings.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of any estimator among them.

        Returns
        -------
        dict
            Each by its name.
        """
        return super().get_params(deep) | self._settings_in(self.__dict__)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and the optimizer's settings.

        Parameters
        ----------
        **params
            Each by its name.

        Returns
        -------
        self
            The estimator.
        """
        self.__dict__.update(settings := self._settings_in(params))
        return super().set_params(**{key: params[key] for key in params if key not in settings})

    def _settings_in(self, given: dict[str, Any]) -> dict[str, Any]:
        return {key: each for key, each in given.items() if key.startswith(self._setting_prefix)}

    def __sklearn_is_fitted__(self) -> bool:
        return "net_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    # What a task fills in.

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _n_outputs(self) -> int:
        """Return the width of a head's output."""
        raise NotImplementedError

    def _measures(self) -> tuple[str, ...]:
        """Name the measures on offer, the method's own first."""
        raise NotImplementedError

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        """Return a function from a chunk of raw rows to at least the named outputs."""
        raise NotImplementedError

    def _make_likelihood(self) -> Loss:
        """Return the loss between outputs and targets."""
        raise NotImplementedError

    def _feature_length(self) -> float:
        """Return how long a pretrained backbone's features are made.

        With longer ones, the head fits the few rows before the layers have learned anything.
        """
        return _FEATURE_LENGTH

    # What a method may change.

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        """Put a head on a fresh backbone. It is called once per network, and again by ``load``."""
        return Network(backbone, nn.Linear(n_features, self._n_outputs()))

    def _make_loss(self, n_rows: int) -> Loss:
        """Return the whole training loss, for a training set of this size."""
        return self._make_likelihood()

    def _n_networks(self) -> int:
        """Return how many networks to train."""
        return 1

    def _n_draws(self) -> int:
        """Return how many outputs all networks give for one row, to size prediction's chunks."""
        return self._n_networks()

    def _training_rows(self, X: Tensor, y: Tensor) -> TrainingRows:
        """Choose the rows that each network learns from."""
        every_row = torch.arange(len(X), device=X.device)
        return TrainingRows(X, y, every_row.expand(self._n_networks(), -1))

    def _start_training(self, model: Model, rows: TrainingRows) -> None:
        """Settle what depends on the rows, before the first step. Gradients are off."""

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        """Settle what depends on the final weights. Gradients are off."""
        self._refresh_batch_norm(model, rows)
        for network in model.networks:
            network.finish_training()

    # What a method may call from those two.

    def _on_training_rows(
        self, function: TensorFunction, model: Model, rows: TrainingRows
    ) -> Tensor:
        """Apply a function to the scaled training rows, a chunk at a time."""
        return torch.cat([function(model.scaler(X)) for X in rows.X.split(self._rows_per_chunk())])

    def _train_further(self, model: Model, rows: TrainingRows, **settings: Any) -> None:
        """Go on training with a fresh optimizer, a constant step and these settings of skorch's."""
        usual: dict[str, Any] = self._net_settings(rows.X.device) | {"callbacks": []}
        with torch.enable_grad():
            Net(model.train(), self._make_loss(len(rows)), **usual | settings).fit(rows)
        model.eval()

    def _refresh_batch_norm(self, model: Model, rows: TrainingRows) -> None:
        """Measure batch normalisation's statistics under the present weights."""
        largest = max(self._schedule()[1], _FEWEST_ROWS_FOR_STATISTICS)
        for network, own_rows in zip(model.networks, rows.member_rows, strict=True):
            batches = (
                model.scaler(rows.X[part]).float() for part in even_batches(own_rows, largest)
            )
            refresh_batch_norm(network, batches)

    # The shared machinery.

    def _start_fit(self) -> torch.device:
        # A fit that fails must not leave the last one's network under the new labels.
        if self.__sklearn_is_fitted__():
            del self.net_
        check_parameters(self)
        # A model file must rebuild these networks, whatever set_params does later.
        self._fitted_parameters = self.get_params(deep=False)
        return resolve_device(self.device)

    def _check_training_input(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        check_labels(y)
        self.__dict__.pop("encoder_", None)
        if is_pretrained(self.backbone):
            self.encoder_ = fit_encoder(self.backbone, X)
            sources = as_sources(self.encoder_, X)
            # Only the targets and their number are left to check.
            targets = self._to_arrays(np.zeros((len(sources), 1)), y)[1]
            if hasattr(X, "columns"):
                for each in self, self.encoder_:
                    validate_data(each, X, skip_check_array=True)
            self.row_shape_: tuple[int, ...] = ()
            self.pixel_range_, self.n_rows_ = None, len(sources)
            return sources, self._encode_target(targets)
        inputs, targets = self._to_arrays(X, y)
        self.row_shape_ = check_row_shape(inputs)
        self.pixel_range_ = pixel_range(inputs)
        return inputs, self._encode_target(targets)

    def _to_arrays(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        return validate_data(self, X, y, ensure_min_samples=2, **ARRAY_CHECKS)

    def _to_array(self, X: Any) -> np.ndarray:
        return validate_data(self, X, reset=False, **ARRAY_CHECKS)

    def _train(self, model: Model, rows: TrainingRows) -> Net:
        device = rows.X.device
        model.to(device).scaler.fit(rows.X, self.standardize)
        with torch.no_grad():
            tuned = [each for each in model.modules() if isinstance(each, TunedLayers)]
            if tuned and self.standardize:
                features = self._on_training_rows(tuned[0].eval(), model, rows)
                for layers in tuned:
                    layers.scale_like(features, self._feature_length())
            self._start_training(model, rows)
        net = self._make_net(model.train(), self._make_loss(len(rows)), device)
        with torch.enable_grad():
            net.fit(rows)
        with torch.no_grad():
            self._finish_training(model.eval(), rows)
        return net

    def _network_input_shape(self) -> tuple[int, ...]:
        return self.row_shape_

    def _make_model(self) -> Model:
        scaler: Scaler
        backbones: list[tuple[nn.Module, int]]
        if self.encoder_:
            frozen = FrozenPart(self.backbone, self.encoder_, self.backbone_layers)
            device = resolve_device(self.device)
            scaler, width = Unscaled(frozen), frozen(device).n_features
            backbones = [(TunedLayers(frozen, device), width) for _ in range(self._n_networks())]
        else:
            scaler = Scaler(self._network_input_shape())
            backbones = [
                make_backbone(self.backbone, self.hidden_layer_sizes, scaler.output_shape)
                for _ in range(self._n_networks())
            ]
        return Model(scaler, [self._make_network(*each).float() for each in backbones]).train()

    def _make_net(self, model: Model, loss: Loss, device: torch.device) -> Net:
        return self._net_class(model, loss, **self._net_settings(device))

    def _schedule(self) -> tuple[int, int]:
        """Return the epochs and the batch size."""
        if self.encoder_:
            return schedule(self.n_rows_, self.max_epochs, self.batch_size)
        return int(self.max_epochs), int(self.batch_size)

    def _net_settings(self, device: torch.device) -> dict[str, Any]:
        n_epochs, batch_size = self._schedule()
        settings = self._settings_in(self.__dict__)
        if self.weight_decay:
            settings.setdefault("optimizer__weight_decay", float(self.weight_decay))
        if self.encoder_:
            own = settings.get("optimizer__param_groups", ())
            settings["optimizer__param_groups"] = [*own, ("*.backbone.*", {"lr": self.backbone_lr})]
        return settings | {
            "optimizer": self.optimizer,
            "lr": float(self.lr),
            "max_epochs": n_epochs,
            "batch_size": batch_size,
            "callbacks": list(self.callbacks or ()),
            "verbose": self.verbose,
            "device": str(device),
        }

    def _predict(self, X: ArrayLike, names: Collection[str]) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        model = self.net_.module_.eval()
        if isinstance(model.scaler, Unscaled):
            sources, cut = as_sources(self.encoder_, X), model.scaler.cut(model.scaler.gain.device)
            order = cut.order(sources)
            states = States(cut, sources[order])
            found = self._predict_checked(model, states, names)
            return {name: values[order.argsort()] for name, values in found.items()}
        check_row_shape(X, expected=self.row_shape_, estimator=type(self).__name__)
        inputs = self._to_array(X)
        check_pixel_range(inputs, self.pixel_range_)
        return self._predict_checked(model, inputs, names)

    def _predict_checked(
        self, model: Model, inputs: Any, names: Collection[str]
    ) -> dict[str, np.ndarray]:
        return predict_in_chunks(
            partial(self._make_predictor, model, names),
            inputs,
            names,
            self._rows_per_chunk(),
            model.scaler.gain.device,
            side_by_side=self._predicts_side_by_side(model),
        )

    def _predicts_side_by_side(self, model: Model) -> bool:
        return all(shortcuts(each.backbone).side_by_side for each in model.networks)

    def _rows_per_chunk(self) -> int:
        if self.encoder_:
            return _STATES_PER_CHUNK
        per_row = max(math.prod(self.row_shape_), self._n_draws() * self._n_outputs())
        allowed = min(_VALUES_PER_CHUNK, get_config()["working_memory"] * 2**20 // 8)
        return int(np.clip(allowed // per_row, 1, _MOST_ROWS_PER_CHUNK))
