"""Run Python where loopback is the only network, so that Ray can reach nothing outside.

python -m tools.isolated ARGUMENTS FOR PYTHON

Needs Linux with `unshare` and `ip`. Whatever the command starts ends with it.
"""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.environment import ROOT

_NAMESPACES = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The shell stays, as the process that reaps orphans.
_INSIDE = 'ip link set lo up && "$@"; exit $?'
_STORE_BYTES = 2 << 30


def is_isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def _configure(home: str) -> None:
    # Without this file Ray asks three clouds' metadata addresses, even with usage statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}", "ascii")
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(
        HOME=home,
        RAY_TMPDIR=home,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # else it finds its address by a route to 8.8.8.8
        PYTHONPATH=os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    )


@contextlib.contextmanager
def ray_cluster(*cores: int) -> Iterator[Any]:
    """A cluster with a node for each of `cores`, to which this process is connected."""
    if not is_isolated():
        raise RuntimeError("Ray is started only under `python -m tools.isolated`")
    if "ray" in sys.modules:
        raise RuntimeError("Ray reads its settings on import, so import it after this call")
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        _configure(home)
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for count in cores:
                add_node(cluster, count)
            ray.init(cluster.address, include_dashboard=False, logging_level="error")
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def add_node(cluster: Any, cores: int) -> Any:
    return cluster.add_node(
        num_cpus=cores,
        resources={"TPU": 0},
        include_dashboard=False,
        object_store_memory=_STORE_BYTES,
    )


def main() -> int:
    user = ["--map-root-user"] if os.geteuid() else []
    command = ["unshare", *user, *_NAMESPACES, "sh", "-c", _INSIDE, "sh", sys.executable]
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        _configure(home)
        return subprocess.call([*command, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
