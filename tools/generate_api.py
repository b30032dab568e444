"""Write docs/api.md from the signatures and docstrings: `python -m tools.generate_api`."""

from __future__ import annotations

import ast
import enum
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import ingest
import ingest.convert
import ingest.tf
from ingest.engine.iterator import DatasetIterator
from ingest.errors import OpError
from ingest.values.specs import Spec
from tools.environment import ROOT

PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """\
# API reference

Every public name of `ingest`, but for the adapters to [PyTorch](training.md) and [Ray](ray.md).
`python -m tools.generate_api` writes this page from the docstrings.

A dtype is anything that `numpy.dtype` takes, or `"string"`. TensorFlow's `name=` argument is
accepted wherever TensorFlow has it, changes nothing, and is left out here. `from ingest import tf`
gives the same objects under TensorFlow's paths: see [Moving from tf.data](migrating.md).
"""
# The heading for the names that are defined in each module, or below it.
SECTIONS = {
    "Readers": ("readers", "tables"),
    "Features and parsing": ("parsing", "formats.features"),
    "Writing and corpora": ("writing", "corpus"),
    "Converting": ("convert",),
    "Values and specs": ("values",),
    "Errors": ("errors",),
}
OTHER = "Other functions and classes"


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that `kind` defines or inherits from this package."""
    return {
        name: inspect.getattr_static(kind, name)
        for base in reversed(kind.__mro__)
        if base.__module__.startswith("ingest.")
        for name, member in vars(base).items()
        if not name.startswith("_") and (inspect.isfunction(_unwrapped(member)))
    }


def exports() -> dict[str, Any]:
    names = sorted((name for name in dir(ingest) if not name.startswith("_")), key=str.lower)
    values = {name: getattr(ingest, name) for name in names}
    named = {name: value for name, value in values.items() if not inspect.ismodule(value)}
    named |= {f"convert.{name}": vars(ingest.convert)[name] for name in ("convert", "Result")}
    errors = inspect.getmembers(ingest.errors, inspect.isclass)
    return named | {f"errors.{name}": kind for name, kind in errors if name not in named}


def _offered(module: ModuleType) -> Iterator[str]:
    """The names that `module` defines or imports with `as`, and not those that it only uses."""
    if not module.__spec__:  # made by hand, of just those names
        yield from vars(module)
        return
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.ImportFrom):
            yield from (alias.asname for alias in statement.names if alias.asname)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign):
            targets = (node for target in statement.targets for node in ast.walk(target))
            yield from (node.id for node in targets if isinstance(node, ast.Name))


def _tf_rows(module: ModuleType, path: str) -> Iterator[str]:
    names = sorted({name for name in _offered(module) if name[0] != "_"}, key=str.lower)
    below = [name for name in names if inspect.ismodule(getattr(module, name))]
    yield f"| `{path}` | {', '.join(f'`{name}`' for name in names if name not in below)} |"
    for name in below:
        if (child := getattr(module, name)).__name__ == f"{module.__name__}.{name}":
            yield from _tf_rows(child, f"{path}.{name}")


def _unwrapped(member: Any) -> Any:
    return getattr(member, "fget", None) or getattr(member, "__func__", member)


def _call(name: str, member: Any) -> str:
    if isinstance(member, property):
        return name
    try:
        parameters = inspect.signature(_unwrapped(member)).parameters.values()
    except ValueError:  # an exception, which takes any arguments
        return name
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name not in ("self", "cls")
        and (parameter.name, parameter.default) != ("name", None)
    ]
    text = re.sub(r"<class '(?:numpy\.)?(\w+)'>", r"\1", str(inspect.Signature(shown)))
    return name + text.replace("<factory>", "...")


def _doc(value: Any) -> str:
    text = inspect.cleandoc(_unwrapped(value).__doc__ or "")
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}"
    if isinstance(value, enum.EnumType):
        yield "One of " + ", ".join(f"`{option}`" for option in value.__members__) + "."
        return
    yield f"`{_call(name, value)}`"
    yield _doc(value)
    is_inherited = inspect.isclass(value) and {ingest.Dataset, OpError} & set(value.__mro__[1:])
    if inspect.isclass(value) and not is_inherited:
        yield _member_list(value)


def _member_list(kind: type) -> str:
    """A line for each member with a docstring, and one for all whose names say enough."""
    lines, others = [], []
    for name, member in members(kind).items():
        if summary := " ".join(_doc(member).split()):
            lines.append(f"- `{_call(name, member)}`: {summary}")
        elif not issubclass(kind, Spec):
            others.append(f"`{_call(name, member)}`")
    return "\n".join([f"- {', '.join(others)}", *lines] if others else lines)


def _section(value: Any) -> str:
    module = value.__module__.removeprefix("ingest.")
    return next((title for title, starts in SECTIONS.items() if module.startswith(starts)), OTHER)


def _blocks() -> Iterator[str]:
    yield INTRODUCTION.strip()
    yield "## Dataset"
    yield _doc(ingest.Dataset)
    yield "`iter(dataset)` starts a pass, and `len(dataset)` works where the cardinality is known."
    methods = members(ingest.Dataset)
    yield " · ".join(f"[{name}](#dataset{name})" for name in sorted(methods))
    for name in sorted(methods):
        is_static = isinstance(methods[name], staticmethod)
        yield f"### Dataset.{name}"
        yield f"`{'Dataset' if is_static else 'dataset'}.{_call(name, methods[name])}`"
        yield _doc(methods[name])
    yield from ("## Iterators", _doc(DatasetIterator), _member_list(DatasetIterator))
    named = {name: value for name, value in exports().items() if value is not ingest.Dataset}
    for title in *SECTIONS, OTHER:
        yield f"## {title}"
        for name, value in named.items():
            if callable(value) and _section(value) == title:
                yield from _entry(name, value)
    yield "## Messages"
    yield "These protobuf classes have the fields and wire format of those in `tf.train`."
    yield ", ".join(f"`{name}`" for name in ingest._MESSAGES)
    yield "## ingest.tf"
    yield "\n".join(["| Path | Names |", "|---|---|", *_tf_rows(ingest.tf, "tf")])
    yield "## Constants"
    yield "\n".join(
        f"- `{name} = {value!r}`" for name, value in named.items() if not callable(value)
    )


def page() -> str:
    return "\n\n".join(filter(None, _blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
