"""`--ray` changes where a command's work is done, and nothing else."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from cluster_samples import example, write, write_ids

from ingest import errors
from ingest.convert import convert


def run(*arguments):
    command = [sys.executable, "-m", "ingest", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_verify_reports_the_same(cluster):
    for index in 0, 1, 3:
        write(f"t-{index:05}-of-00004", [example(id=[n]) for n in range(50)])
    os.truncate("t-00001-of-00004", 500)
    local = run("verify", "t-*", "absent", "--json")
    assert local[0] == 1 and "cut short" in local[1] and "t-00002-of-00004" in local[1]
    assert run("verify", "t-*", "absent", "--json", "--ray", cluster.address) == local


def test_convert_writes_the_same_bytes(cluster):
    write_ids(4, 500)
    flags = "--shards", "3", "--shuffle", "--compression", "gzip", "--check"
    local = run("convert", "in", "here", *flags)
    assert local[0] == 0
    assert run("convert", "in", "there", *flags, "--ray", cluster.address) == local
    assert contents("there") == contents("here") and len(contents("here")) == 4


@pytest.mark.parametrize("name", ["table.parquet", "table.csv"])
def test_one_file_is_the_same_too(adapter, name):
    write_ids(2, 100)
    convert("in", f"here/{name}")
    convert("in", f"there/{name}", runner=adapter.run_on_cluster)
    assert contents("there") == contents("here")


def test_a_task_raises_our_own_error_and_nothing_is_left(adapter):
    write_ids(3, 100)
    os.truncate("in/part-1.tfrecord", 500)
    with pytest.raises(errors.DataLossError) as caught:
        convert("in", "out", runner=adapter.run_on_cluster)
    assert type(caught.value) is errors.DataLossError
    assert caught.value.path == "in/part-1.tfrecord" and not os.path.exists("out")


def test_an_address_with_no_cluster_is_refused():
    write("f", [b"x"])
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status, _, message = run("verify", "f", "--ray", f"127.0.0.1:{silent.getsockname()[1]}")
    assert status == 1 and message.startswith("Error: no Ray cluster answers at 127.0.0.1:")
