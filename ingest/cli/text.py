"""Printing text that came from data, so that none of it acts on a terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import click

_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")


def _escaped(text: str, escape: Callable[[str], str]) -> str:
    if text.isprintable():
        return text
    return _NOT_PLAIN_ASCII.sub(
        lambda found: found[0] if found[0].isprintable() else escape(found[0])[1:-1], text
    )


def printable(text: str) -> str:
    """`text` on one line, with control and invisible characters spelled as Python escapes."""
    return _escaped(text, ascii)


def echo(text: str) -> None:
    """Print a line of data, as UTF-8."""
    click.echo(text.encode())


def echo_json(value: Any, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    # JSON itself escapes only the ASCII controls.
    echo("\n".join(_escaped(line, json.dumps) for line in text.split("\n")))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
