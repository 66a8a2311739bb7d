"""Transformers to put in front of the estimators."""

from typing import TYPE_CHECKING, Any

from skuq.preprocessing.tables import TableEncoder

if TYPE_CHECKING:
    from skuq.preprocessing.pretrained import PretrainedFeatures

__all__ = ["PretrainedFeatures", "TableEncoder"]


def __getattr__(name: str) -> Any:
    if name != "PretrainedFeatures":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Imported on first use, so that tables are encoded without torch.
    from skuq.preprocessing.pretrained import PretrainedFeatures

    return PretrainedFeatures


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
