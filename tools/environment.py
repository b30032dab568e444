"""Make a virtual environment with this checkout in it, and run a command there.

python tools/environment.py NAME [--extras A,B] [--with REQUIREMENT] [--oldest] -- ARGUMENTS
"""

from __future__ import annotations

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prepare(name: str, requirements: Sequence[str]) -> Path:
    """The Python of `.venv-<name>`. Packages are installed again only when the needs change."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ingest needs Python 3.11 or newer")
    folder = ROOT / f".venv-{name}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    needs = (ROOT / "pyproject.toml").read_bytes() + repr((str(ROOT), requirements)).encode()
    stamp = folder / f"installed-{hashlib.sha256(needs).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing into {folder.name}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        install = [python, "-m", "pip", "install", "--quiet", *requirements]
        if subprocess.call(install, cwd=ROOT):
            sys.exit(f"could not install {' '.join(requirements)}")
        stamp.touch()
    return python


def oldest(extras: Sequence[str]) -> list[str]:
    """The requirements of the project and of `extras`, each held to its lower bound."""
    import tomllib  # an older Python must get as far as the message in `prepare`

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *(project["optional-dependencies"][it] for it in extras)]
    return [it.replace(">=", "==", 1) for group in groups for it in group if ">=" in it]


def run(name: str, requirements: Sequence[str], arguments: Sequence[str]) -> int:
    return subprocess.call([prepare(name, requirements), *arguments], cwd=ROOT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--extras", default="", help="such as test,lint")
    parser.add_argument("--with", dest="others", action="append", default=[])
    parser.add_argument("--oldest", action="store_true", help="take the lower bounds")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    project = f".[{options.extras}]" if options.extras else "."
    if options.oldest:
        options.others += oldest(list(filter(None, options.extras.split(","))))
    sys.exit(run(options.name, ["-e", project, *options.others], sys.argv[split + 1 :] or ["-V"]))
