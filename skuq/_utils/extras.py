"""Import what an optional extra provides."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs skuq's {extra!r} extra. In skuq's checkout, run: pip install "
            f'".[{extra}]" (or just: pip install {module})'
        ) from error
