"""What the model's report and the study's share: a page that needs no other file."""

import hashlib
import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# In inches. At a phone's width, the lettering of a figure this wide is still legible.
_WIDTH = 4.8


def render(package: str, template: str, **values: Any) -> str:
    """Fill in a package's template, which may extend page.html. All values are escaped."""
    loader = ChoiceLoader([PackageLoader(each, "") for each in (package, "skuq.report")])
    environment = Environment(loader=loader, autoescape=True)
    environment.filters["percent"] = percent
    page = environment.get_template(template).render(**values).encode(errors="replace")
    return (page + _seal(page)).decode()


def is_as_written(path: Path) -> bool:
    """Tell whether a page still ends with the checksum that :func:`render` gave it."""
    content = path.read_bytes()
    page = content[: -len(_seal(b""))]
    return content == page + _seal(page)


def _seal(page: bytes) -> bytes:
    return f"\n<!-- {hashlib.sha256(page).hexdigest()} -->\n".encode()


def percent(share: float) -> str:
    """Round a share, but never to nothing or to all."""
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(picture).decode()}"


def drawing(draw: Callable[[Axes], Any], height: float) -> str:
    """Return a figure as an image's source. The browser sets its text, so any script shows."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "skuq", "text.usetex": False}
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, buffer = Figure(figsize=(_WIDTH, height), layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return embedded(buffer.getvalue(), "svg+xml")
