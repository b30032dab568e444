"""The command line. A command `name` is the function `command` in `commands/name.py`."""

from __future__ import annotations

import importlib
import pkgutil
import warnings
from typing import Any

import click

import ingest
from ingest.cli import commands
from ingest.cli.text import printable
from ingest.errors import OpError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OpError, OSError, ImportError) as error:
            raise click.ClickException(printable(" ".join(str(error).splitlines()))) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ingest.__version__)
def main() -> None:
    """Look at, check and convert TFRecord files, without TensorFlow."""
