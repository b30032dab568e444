"""The `--ray` flag."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import click

from ingest.engine.runners import Runner

address = click.option(
    "--ray",
    metavar="ADDRESS",
    help="Do the work on the Ray cluster at this address, such as auto or HOST:6379.",
)


@contextlib.contextmanager
def runner_at(ray: str | None, at_once: int | None = None) -> Iterator[Runner | None]:
    """A runner for the cluster that the flag names, or None without it."""
    if ray is None:
        yield None
        return
    from ingest.ray.cluster import connected, run_on_cluster

    with connected(ray):
        yield functools.partial(run_on_cluster, at_once=at_once)
