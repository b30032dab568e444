"""Regenerate `ingest/formats/protos/` from `proto/`. Needs grpcio-tools."""

from __future__ import annotations

import re
import shutil
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

from tools.environment import ROOT

PACKAGE = Path("ingest/formats/protos")
# protoc ties its output to its own protobuf version or newer. The code itself needs only 3.20.
VERSION_CHECK = re.compile(
    r"^(from google.protobuf import runtime_version.*|# Protobuf Python Version.*"
    r"|_runtime_version.Validate[^)]*\))\n",
    re.MULTILINE,
)


def generate(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The path that protoc sees becomes the file's name in protobuf's global pool.
        staged = Path(shutil.copytree(ROOT / "proto", Path(folder) / PACKAGE))
        sources = [str(path) for path in sorted(staged.glob("*.proto"))]
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}"]
        if protoc.main(["protoc", f"-I{folder}", *outputs, *sources]):
            sys.exit("protoc failed")
        for path in staged.glob("*_pb2.py*"):
            text = VERSION_CHECK.sub("", path.read_text(encoding="utf-8"))
            (destination / path.name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    generate(ROOT / PACKAGE)
