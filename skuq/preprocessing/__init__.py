"""Transformers to put in front of the estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skuq.preprocessing.tables import TableEncoder

if TYPE_CHECKING:
    from skuq.preprocessing.pretrained.any_language import TextFeatures
    from skuq.preprocessing.pretrained.features import PretrainedFeatures

__all__ = ["PretrainedFeatures", "TableEncoder", "TextFeatures"]
_HOMES = {"PretrainedFeatures": "features", "TextFeatures": "any_language"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Imported on first use, so that tables are encoded without torch.
    return getattr(import_module(f"skuq.preprocessing.pretrained.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
