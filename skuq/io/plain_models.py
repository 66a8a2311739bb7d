"""Read a model file of nothing but plain values, arrays and a pipeline, as ``skuq fit`` writes.

skops reads the same from it, but first imports all of scikit-learn, which takes a second.
"""

import io
import json
from functools import cache
from typing import Any
from zipfile import ZipFile

import numpy as np
from sklearn.pipeline import Pipeline

_PROTOCOL = 2
_KEY_TYPES = {"builtins.str": str, "builtins.int": int}


class NotPlainError(Exception):
    """The file holds something else, which skops must check."""


def read_plain(archive: ZipFile) -> Any:
    """Return the content of a skops archive."""

    @cache
    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    def build(node: dict[str, Any]) -> Any:
        content = node.get("content", ())
        match node["__loader__"], _type_name(node), node.get("type"):
            case "JsonNode", _, _:
                return json.loads(content)
            case "ListNode", "builtins.list", _:
                return list(map(build, content))
            case "TupleNode", "builtins.tuple", _:
                return tuple(map(build, content))
            case "DictNode", "builtins.dict", _:
                return dict(zip(_keys(node), map(build, content.values()), strict=True))
            case "NdArrayNode", "numpy.ndarray", "numpy":
                return array(node["file"])
            case "NdArrayNode", _, "numpy" if node["__module__"] == "numpy":
                return array(node["file"])[()]
            case "NdArrayNode", "numpy.ndarray", "json" if len(build(node["shape"])) == 1:
                return np.fromiter(map(build, content), object, len(content))
            case "ObjectNode", "sklearn.pipeline.Pipeline", _:
                pipeline = Pipeline.__new__(Pipeline)
                pipeline.__setstate__(build(content))
                return pipeline
        raise NotPlainError

    schema = json.loads(archive.read("schema.json"))
    if schema["protocol"] != _PROTOCOL:
        raise NotPlainError
    return build(schema)


def _type_name(node: dict[str, Any]) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _keys(node: dict[str, Any]) -> list[Any]:
    types = list(map(_type_name, node["key_types"]["content"]))
    if not _KEY_TYPES.keys() >= set(types):
        raise NotPlainError
    return [_KEY_TYPES[name](key) for name, key in zip(types, node["content"], strict=True)]
