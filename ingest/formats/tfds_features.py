"""The features.json of TensorFlow Datasets, in its present form and its earlier one.

Only the description is read. The Python classes that it names are never imported.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

from ingest.formats.logical import Group

Shape = tuple[int | None, ...]

# The key under which the present form describes each class.
_KINDS = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "ClassLabel": "classLabel",
    "Text": "text",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}
_NUMBERS = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Leaf:
    """Items of one `dtype` and `shape`, within sequences of these `lengths`, outermost first.

    `encoding` says what an item is stored as: "none" for a list of values, or "bytes", "zlib" or
    "image" for one string. `unknown` is the name of a feature that cannot be read.
    """

    dtype: str = "string"
    shape: Shape = ()
    encoding: str = "none"
    lengths: Shape = ()
    optional: bool = False
    unknown: str | None = None


def read_features(data: Any) -> Any:
    """A Leaf, or a Group of them. Raises ValueError, TypeError or LookupError for a bad one."""
    name = str(data.get("pythonClassName") or data.get("type")).rpartition(".")[2]
    kind = next((kind for kind in _KINDS.values() if kind in data), None)
    is_proto = kind is not None or "proto_cls" in data
    if kind is not None:
        content = data[kind]
    else:
        kind = _KINDS.get(name)
        content = data["jsonFeature"]["json"] if "jsonFeature" in data else data.get("content")
        content = json.loads(content) if isinstance(content, str) else content
    if kind == "featuresDict":
        children = content.get("features", {}) if is_proto else content
        return _group({key: read_features(child) for key, child in children.items()})
    if kind == "sequence":
        return _in_sequence(read_features(content["feature"]), _size(content.get("length")))
    if kind == "translation":
        if name == "TranslationVariableLanguages" or content.get("variableLanguagesPerExample"):
            return _in_sequence(_group({"language": Leaf(), "translation": Leaf()}), None)
        return _group(dict.fromkeys(content["languages"], Leaf()))
    leaf = _leaf(kind, content)
    if leaf is None or leaf.encoding not in ("none", "bytes", "zlib", "image"):
        return Leaf(unknown=name)
    is_known = leaf.dtype in _NUMBERS or (leaf.dtype, leaf.encoding) == ("string", "none")
    return leaf if is_known else Leaf(unknown=f"{name} of {leaf.dtype}")


def _leaf(kind: str | None, content: Any) -> Leaf | None:
    if kind == "classLabel":
        return Leaf("int64")
    if kind == "text":
        return Leaf("int64", (None,)) if content.get("use_encoder") else Leaf()
    if kind == "boundingBox":
        return Leaf("float32", (4,))
    if kind == "audio" and (content.get("lazyDecode") or content.get("lazy_decode")):
        return Leaf()
    if kind in ("tensor", "audio"):
        encoding = str(content.get("encoding") or "none").lower()
        optional = bool(content.get("optional"))
        return Leaf(_dtype(content, "int64"), _shape(content), encoding, optional=optional)
    if kind in ("image", "video"):
        shape = _shape(content) or (None,) * (2 + (kind == "video")) + (3,)
        lengths = shape[:1] if kind == "video" else ()
        return Leaf(_dtype(content, "uint8"), shape[len(lengths) :], "image", lengths)
    return None


def _dtype(content: Any, default: str) -> str:
    name = str(content.get("dtype", default))
    return "string" if name in ("str", "str_", "object", "object_") else name.rstrip("_")


def _shape(content: Any) -> Shape:
    shape = content.get("shape") or ()
    return tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))


def _size(size: Any) -> int | None:
    return None if size is None or int(size) < 0 else int(size)


def _group(children: dict[str, Any]) -> Group:
    keys = tuple(sorted(children))
    return Group("dict", keys, tuple(children[key] for key in keys))


def _in_sequence(feature: Any, length: int | None) -> Any:
    if isinstance(feature, Leaf):
        return replace(feature, lengths=(length, *feature.lengths))
    children = tuple(_in_sequence(child, length) for child in feature.children)
    return replace(feature, children=children)
