"""`map` on worker processes."""

import os
import signal
import threading

import pytest
from contract import stream
from support import plain, python, until_error

from ingest import Dataset, FailedPreconditionError


def test_lambdas_run_in_order_in_other_processes_which_end_with_the_iterator():
    offset = 100
    dataset = Dataset.range(300).map(lambda x: (x + offset, os.getpid()), 2, executor="process")
    values, workers = zip(*plain(dataset))
    assert values == tuple(range(100, 400))
    assert len(set(workers)) == 2 and os.getpid() not in workers
    for worker in set(workers):
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


def test_errors_keep_their_place_and_their_traceback():
    class Odd(Exception):
        def __init__(self, needs, two):
            super().__init__("cannot be unpickled")

    def check(x):
        if x == 3:
            raise Odd(1, 2)
        return 4 // int(x)

    iterator = iter(Dataset.range(5).map(check, 1, executor="process"))
    with pytest.raises(ZeroDivisionError, match="in check"):
        next(iterator)
    assert stream(iterator) == [[4], [2], [RuntimeError], [1]]


def test_a_dead_worker_is_an_error_and_costs_no_element(tmp_path):
    flag = tmp_path / "died"

    def die_once(x):
        if x == 20 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    iterator = iter(Dataset.range(50).map(die_once, 2, executor="process").ignore_errors())
    before, error = until_error(iterator)
    assert isinstance(error, FailedPreconditionError) and "signal 9" in str(error)
    with pytest.raises(FailedPreconditionError):
        next(iterator)
    iterator.set_state(iterator.get_state())
    assert before + list(iterator) == list(range(50))


def test_a_function_that_cannot_be_sent_says_why():
    lock = threading.Lock()
    with pytest.raises(FailedPreconditionError, match="cannot be sent.*lock"):
        list(Dataset.range(3).map(lambda x: lock.locked(), executor="process"))


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import collections, ingest\n"
        "Row = collections.namedtuple('Row', 'n')\n"
        "rows = list(ingest.Dataset.range(3).map(lambda x: Row(x * 2), executor='process'))\n"
        "print([int(row.n) for row in rows if type(row) is Row])\n"
    )
    done = python(script)
    assert (done.stdout, done.stderr) == ("[0, 2, 4]\n", "")
