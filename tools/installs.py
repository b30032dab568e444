"""Install the project as a user would, in new environments outside the checkout, and use it.

python -m tools.installs [--python EXECUTABLE] [wheel] [sdist] [git] [read-only]

Needs `build`. The git URL gives the last commit, and the others the working tree.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tools.environment import ROOT

CHECKS = "wheel", "sdist", "git", "read-only"
_FILES = "fixtures/reviews/train-*"
# Arguments for a program of the environment, and text that it must print.
_USES = [
    (["python", "examples/main_job.py"], "batch 2"),
    (["ingest", "head", _FILES], '"title": ["review 9"]'),
    (["ingest", "verify", _FILES], "100 sound records"),
    (["python", "-m", "ingest", "count", _FILES], "100"),
    (["python", "-c", f"import ingest; print(ingest.IndexedRecords({_FILES!r})[99])"], "review 99"),
]
# Root writes wherever it likes, unless it gives up its capabilities.
_UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def _output(*command: str | Path, **options: object) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path) -> tuple[Path, Path]:
    """The sdist, and the wheel that is made from it, which must hold the package and no more."""
    _output(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    tracked = set(_output("git", "ls-files", "ingest", cwd=ROOT).splitlines())
    if packed != tracked:
        sys.exit(f"the wheel and git differ in: {', '.join(sorted(packed ^ tracked))}")
    return sdist, wheel


def install(requirement: str | Path, python: str, place: Path) -> None:
    """Fill `place` with an environment that has no extras, an empty home and the examples."""
    _output(python, "-m", "venv", "--without-pip", place / "env")
    pip = sys.executable, "-m", "pip", "--python", place / "env"
    _output(*pip, "install", "--no-compile", requirement, env=_without("PYTHON"))
    shutil.copytree(ROOT / "fixtures", place / "fixtures")
    shutil.copytree(ROOT / "docs/examples", place / "examples")
    (place / "home").mkdir()


def _without(*prefixes: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


def use(place: Path, wrapper: Sequence[str] = ()) -> None:
    variables = _without("PYTHON", "INGEST_", "NUMBA_", "XDG_") | {"HOME": str(place / "home")}
    for (program, *arguments), expected in _USES:
        command = *wrapper, place / "env/bin" / program, *arguments
        if expected not in (printed := _output(*command, cwd=place, env=variables)):
            sys.exit(f"{program} {' '.join(arguments)} did not print {expected!r}:\n{printed}")


def use_read_only(place: Path) -> None:
    _output("chmod", "-R", "a-w", place)
    before = set(place.rglob("*"))
    use(place, _UNPRIVILEGED if os.geteuid() == 0 else ())
    if written := set(place.rglob("*")) - before:
        sys.exit(f"the install was not read-only: {min(written)} was written")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=CHECKS, help="by default, all")
    parser.add_argument("--python", default=sys.executable, help="the Python to install into")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)!r}; there are {', '.join(CHECKS)}")
    version = _output(options.python, "--version").strip()
    with tempfile.TemporaryDirectory(prefix="ingest-installs-") as folder:
        sdist, wheel = build(Path(folder))
        for check in options.checks:
            source = {"sdist": sdist, "git": f"git+{ROOT.as_uri()}"}.get(check, wheel)
            install(source, options.python, place := Path(folder, check))
            (use_read_only if check == "read-only" else use)(place)
            print(f"{version}, {check}: works", flush=True)


if __name__ == "__main__":
    main()
