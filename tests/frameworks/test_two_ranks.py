"""A real job on two processes is killed in an epoch, and resumes to the same weights."""

import gzip
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import example, framed, python

torch = pytest.importorskip("torch")

JOB = Path(__file__).with_name("train_job.py")
# 129 records give the ranks 65 and 64, which would be five batches of 16 against four.
SHARDS, STEPS, EPOCHS = [range(90), range(90, 97), range(97, 129)], 5, 3


def launch(folder, run, *death):
    def one(rank):
        environment = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        return python(JOB, folder, run, rank, *death, env=environment, timeout=120)

    with ThreadPoolExecutor(2) as pool:
        for done in pool.map(one, range(2)):
            assert done.returncode == (-signal.SIGKILL if death else 0), done.stderr
    return [torch.load(folder / f"{run}-{rank}.pt") for rank in range(2)]


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_a_killed_job_ends_like_an_unbroken_one(tmp_path):
    inputs, truth = np.random.default_rng(0).normal(size=(129, 3)), np.array([1.0, -2.0, 0.5])
    for number, ids in enumerate(SHARDS):
        rows = (example(id=[i], x=inputs[i].tolist(), y=[float(inputs[i] @ truth)]) for i in ids)
        (tmp_path / f"shard-{number}").write_bytes(gzip.compress(framed(rows)))

    unbroken = launch(tmp_path, "unbroken")
    killed = launch(tmp_path, "broken", STEPS + 2)
    resumed = launch(tmp_path, "broken")

    assert [len(rank["seen"]) for rank in killed] == [STEPS + 2] * 2
    for ours, theirs in zip(resumed, unbroken):
        assert ours["seen"] == theirs["seen"]
        assert len(ours["seen"]) == STEPS * EPOCHS
        torch.testing.assert_close(ours["model"], theirs["model"], rtol=0, atol=0)
    assert not torch.equal(
        killed[0]["model"]["module.weight"], resumed[0]["model"]["module.weight"]
    )
    for start in range(0, STEPS * EPOCHS, STEPS):
        batches = [batch for rank in resumed for batch in rank["seen"][start : start + STEPS]]
        assert sorted(np.concatenate(batches)) == list(range(129))
