"""Fuzz one parser with Atheris. Other arguments go to libFuzzer, as does a saved input to rerun."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

TARGETS = ("framing", "example", "cache")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "ingest-fuzz"),
        help="where inputs that reach new code, and those that fail, are kept",
    )
    options, passed_on = parser.parse_known_args()
    folder = options.folder / options.target
    inputs, scratch = folder / "inputs", folder / f"scratch-{os.getpid()}"
    inputs.mkdir(parents=True, exist_ok=True)
    scratch.mkdir()
    # Kernels with counters must neither come from the usual cache nor go into it.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(scratch))

    import atheris

    from tools.fuzz.coverage import KernelCoverage

    kernels = KernelCoverage()
    sources = Path(__file__).parents[2].glob("ingest/kernels/*.py")
    compiled = [f"ingest.kernels.{source.stem}" for source in sources]
    with atheris.instrument_imports(include=["ingest"], exclude=compiled):
        target = importlib.import_module(f"tools.fuzz.{options.target}")
    for number, seed in enumerate(target.seeds(scratch)):
        (inputs / f"seed-{number}").write_bytes(seed)
        target.check(seed, scratch)  # compiles the kernels before libFuzzer's clock starts

    def run(data: bytes) -> None:
        target.check(data, scratch)
        kernels.report()

    flags = [f"-max_total_time={options.seconds}", f"-artifact_prefix={folder}/", "-timeout=60"]
    reruns = any(not argument.startswith("-") for argument in passed_on)
    atheris.Setup([sys.argv[0], *flags, *passed_on, *([] if reruns else [str(inputs)])], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
