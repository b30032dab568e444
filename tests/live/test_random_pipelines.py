"""Seeded random pipelines, built once with TensorFlow and once with ingest.

A pipeline is a chain of expressions over `d`, the dataset so far. Its elements are always of one
of three kinds: an int64 scalar, a vector of them, or a pair of scalars.
"""

import itertools
import os
import random
import re

import numpy as np
import pytest
from support import exact, until_error

import ingest

LIMIT = 60
PIPELINES = int(os.environ.get("INGEST_RANDOM_PIPELINES", 150))
RESHUFFLES = re.compile(r"^d.shuffle(?!.*False)|random\(\d, True")

SOURCES = [
    "D.range({big})",
    "D.range({n}, {big}, {m})",
    "D.from_tensor_slices(np.arange({big}) * 7 % 11)",
    "D.from_tensors(np.int64({n})).repeat({m})",
    "D.counter({z}, {n}).take({big})",
    "D.random({z}, {flag}).take({big}).map(lambda x: x % 13)",
]
ANY_KIND = [
    "d.take({big})",
    "d.skip({z})",
    "d.repeat({k})",
    "d.repeat().take({big})",
    "d.shard({n} + 1, {n} // 2)",
    "d.shuffle({big} + 1, {z}, {flag})",
    "d.shuffle({n}, {z})",
    "d.prefetch({n})",
    "d.concatenate(d)",
    "d.cache()",
    "D.choose_from_datasets([d, d], D.range({big}).map(lambda i: i // {n} % 2), {flag})",
]
STEPS = {
    ("scalar", "scalar"): [
        "d.map(lambda x: x * {n} % 17)",
        "d.map(lambda x: x + {n}, num_parallel_calls={m})",
        "d.map(lambda x: divide(x, x - {big}) % 13)",
        "d.map(lambda x: divide(x, x % {n}) % 13).ignore_errors()",
        "d.filter(lambda x: x % {n} < {m})",
        "d.take_while(lambda x: x < {big})",
        "d.unique()",
        "d.scan(np.int64({z}), lambda s, x: (s + x, (s + x) % 19))",
        "d.flat_map(lambda x: D.range(x % {n}))",
        "d.flat_map(lambda x: D.range(x, x + {n}).shuffle(3, {z}))",
        "d.interleave(lambda x: D.range(x, x + x % 5), {n}, {m})",
        "d.interleave(lambda x: D.from_tensors(x).repeat(x % 4), {n}, {m}, {n})",
        "d.window({n}, {m}).interleave(lambda w: w, 2)",
        "d.concatenate(D.range({z}))",
        "D.range({z}).concatenate(d)",
    ],
    ("scalar", "vector"): [
        "d.batch({n}, {flag})",
        "d.map(lambda x: np.arange(9)[: x % 7] if ours else tf.range(x % 7))",
        "d.window({n}, {m}, {k}, {flag}).flat_map(lambda w: w.batch({n}))",
        "d.group_by_window(lambda x: x % {m}, lambda _, w: w.batch({k}), {n})",
    ],
    ("scalar", "pair"): [
        "d.enumerate({z})",
        "D.zip(d, d)",
        "D.zip(D.range({big}), d)",
    ],
    ("pair", "scalar"): [
        "d.map(lambda a, b: a * 3 + b)",
        "d.flat_map(lambda a, b: D.range(a % 3, b % 5))",
    ],
    ("pair", "pair"): [
        "d.batch({n}, {flag}).unbatch()",
        "d.filter(lambda a, b: a <= b)",
        "d.window({n}, {m}).flat_map(lambda a, b: D.zip(b, a))",
    ],
    ("vector", "scalar"): ["d.unbatch()", "d.flat_map(D.from_tensor_slices)"],
    ("vector", "vector"): [
        "d.rebatch({n}, {flag})",
        "d.rebatch([{n}, {m}])",
        "d.batch({k}).unbatch()",
        "d.padded_batch({n}, drop_remainder={flag}).unbatch()",
        "d.padded_batch({n}, [{m} + 3], np.int64(-1)).unbatch()",
        "d.bucket_by_sequence_length(length, [{k}, {k} + 2], [{n}, {m}, 2], "
        "drop_remainder={flag}).unbatch()",
    ],
}


def draw(seed):
    rng = random.Random(seed)

    def filled(template):
        small = {name: rng.randint(1, 5) for name in "nm"}
        numbers = {"k": rng.randint(1, 3), "z": rng.randint(0, 6), "big": rng.randint(0, 30)}
        return template.format(**small, **numbers, flag=rng.random() < 0.5)

    kind, steps = "scalar", [filled(rng.choice(SOURCES))]
    for _ in range(rng.randint(1, 6)):
        choices = [(kind, step) for step in ANY_KIND]
        for (before, after), templates in STEPS.items():
            choices += [(after, step) for step in templates if before == kind]
        # TensorFlow drops an error that falls between two windows, and ingest raises it.
        if any("divide" in step and "ignore" not in step for step in steps):
            choices = [choice for choice in choices if "d.window" not in choice[1]]
        kind, template = rng.choice(choices)
        steps.append(filled(template))
    return steps


def divide(a, b):
    if b == 0:
        raise ingest.InvalidArgumentError("division by zero")
    return a // b


def build(steps, tf=None):
    names = {"np": np, "tf": tf, "ours": tf is None, "D": ingest.Dataset}
    if tf is None:
        names |= {"divide": divide, "length": len}
    else:
        names |= {"divide": tf.math.floordiv, "length": tf.size, "D": tf.data.Dataset}
    for step in steps:
        names["d"] = eval(step, names)
    return names["d"]


def one_pass(dataset):
    return until_error(itertools.islice(dataset.as_numpy_iterator(), LIMIT))


def comparable_passes(steps):
    """How many passes have an order that does not hang on when TensorFlow opens an input.

    It takes a shuffle's epoch at that moment, which a read-ahead thread moves. In ingest, the
    plan alone decides.
    """
    later = itertools.dropwhile(lambda step: not RESHUFFLES.search(step), steps)
    text = " ".join(list(later)[1:])
    opens_again = len(re.findall(r"repeat\(\d?\)(?!\.)|repeat\(\)|d, d|d.concatenate\(d", text))
    if opens_again > 1:
        return 0
    stops_early = re.search(r"take|zip\(D|choose", text)
    return 1 if stops_early and re.search("repeat|concatenate", text) else 3


def compare(steps, tf):
    try:
        theirs = build(steps, tf)
    except ValueError as error:  # a size that only tracing knows; ingest finds it out on reading
        assert "padded shape" in str(error)
        return
    ours = build(steps)
    if theirs.cardinality() >= 0:
        allowed = [theirs.cardinality(), -2] if "unbatch" in str(steps) else [theirs.cardinality()]
        assert ours.cardinality() in allowed
    for epoch in range(comparable_passes(steps)):
        (found, error), (wanted, their_error) = one_pass(ours), one_pass(theirs)
        assert exact(found) == exact(wanted), f"epoch {epoch}: {found} != {wanted}"
        assert (error is None) == (their_error is None), (error, their_error)
        if error is not None:
            assert isinstance(error, getattr(ingest.errors, type(their_error).__name__))
        if error is not None or len(found) == LIMIT:
            break


@pytest.mark.parametrize("seed", range(PIPELINES))
def test_random_pipeline(tensorflow, seed):
    compare(draw(seed), tensorflow)
