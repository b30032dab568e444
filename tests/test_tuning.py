"""With AUTOTUNE, a map uses threads only while its function is slow. The clock here is made up."""

import threading
import types

import pytest
from contract import check_contract

from ingest import AUTOTUNE, Dataset
from ingest.engine import transform
from ingest.ops import tuning


class Clock(threading.local):
    now = 0.0


@pytest.mark.parametrize("costs", [(1e-5, 1e-5), (1e-2, 1e-2), (1e-5, 1e-2), (1e-2, 1e-5)])
def test_threads_follow_the_time_that_a_call_takes(monkeypatch, costs):
    clock, consumer, half = Clock(), threading.get_ident(), 3000
    for module in transform, tuning:
        monkeypatch.setattr(module, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))

    def work(number):
        clock.now += costs[number // half]
        return number, threading.get_ident() != consumer

    numbers, threaded = zip(*Dataset.range(2 * half).map(work, AUTOTUNE), strict=True)
    assert numbers == tuple(range(2 * half))
    assert threaded[-1] == (costs[1] > 1e-3)


def test_the_contract_holds():
    expected = [ZeroDivisionError if n == 20 else 60 // (n - 20) for n in range(40)]
    check_contract(lambda: Dataset.range(40).map(lambda n: 60 // (int(n) - 20), AUTOTUNE), expected)
