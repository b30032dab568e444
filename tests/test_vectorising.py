"""A function is called once for a chunk only where that gives the same results and effects."""

import collections
import types
import warnings

import numpy as np
import pytest
from contract import SETTINGS, check_contract, iterate, stream
from support import exact, example, plain, write_records

from ingest import Dataset, SequenceExample, TextLineDataset, TFRecordDataset, tf
from ingest.ops import functions

COUNT = 120
# There, arithmetic is always done for each element.
OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.0.0"
SCALAR, TEXT = tf.io.FixedLenFeature([], tf.int64), tf.io.FixedLenFeature([], tf.string)
SPEC = {
    "n": SCALAR,
    "side": SCALAR,
    "f": tf.io.FixedLenFeature([], tf.float32),
    "m": tf.io.FixedLenFeature([2, 3], tf.float32),
    "ids": tf.io.VarLenFeature(tf.int64),
    "words": tf.io.VarLenFeature(tf.string),
    "r": tf.io.RaggedFeature(tf.int64, "ids"),
    "pairs": tf.io.RaggedFeature(tf.float32, "m", [tf.io.RaggedFeature.RowLengths("cuts")]),
    **dict.fromkeys(["raw", "uneven", "tensor", "shapes"], TEXT),
}
NAMES = {
    "np": np,
    "tf": tf,
    "SPEC": SPEC,
    "MEAN": np.float32([0.1, 0.2, 0.3]),
    "TABLE": np.arange(2 * COUNT).reshape(COUNT, 2),
    "config": types.SimpleNamespace(scale=3, names=["n", "f"], on=True),
}
AT_ONCE = [
    "e, e.pop('f') * np.float32(2)",
    "[e['raw'], e['n'].astype(np.int32)]",
    "{name: e[name] / config.scale for name in config.names if config.on}",
    "{f'{k}_32': v.astype('f') for k, v in e.items() if k in ('n', 'f') and v.dtype == tf.int64}",
    "1 - e['f'], 7 // (e['n'] + 1), e['n'] % 3 == 0, -e['m'], abs(e['f']), ~(e['f'] > 0)",
    "(e['m'] - MEAN) / MEAN, MEAN * e['f'], e['m'] * e['n']",
    "np.clip(e['m'], -1, 1), np.where(e['f'] > 0, 1, e['n']), np.maximum(e['f'], 0)",
    "np.float32(e['n']), np.asarray(e['m'], 'float64'), np.array([e['n'], e['f']])",
    "(e['f'] * 100).astype('int16')",
    "np.stack([e['f'], e['n']]), np.concatenate([e['m'], e['m']], -1), np.stack([e['m']] * 2, 1)",
    "e['m'].reshape(-1), e['m'][::-1, 1:], e['m'][..., None], e['m'].transpose(), e['m'][1][2]",
    "np.reshape(e['m'], [3, 2], order='F'), np.expand_dims(e['n'], 0), np.reshape(e['f'], [])",
    "e['m'], e['m'], e['m'].ravel(), e['r'], e['r']",
    "TABLE[e['n']], np.eye(3, dtype='float32')[e['n'] % 3]",
    "tf.io.decode_raw(e['raw'], tf.uint8).reshape(e['side'], int(e['side'])) / 255",
    "tf.io.decode_raw(e['raw'], tf.int16, little_endian=False)",
    "tf.io.decode_raw(e['uneven'], tf.uint16).astype(np.int32) + 1",
    "tf.io.parse_tensor(e['tensor'], tf.float64)",
    "tf.sparse.to_dense(e['ids'])[:2], e['ids'].values[-1:] * 2, e['r'][1:]",
    "tf.sparse.to_dense(e['words'], default_value=''), e['n'] + 1",
    "e['n'] + 1 if e['side'] == 2 else e['f']",
]
EACH_ROW = [
    "e['n'] if e['n'] % 2 else e['side']",
    "e['m'].sum(), np.exp(e['f']), e['f'] ** 2",
    "e['r'] * len(e['r'])",
    "e['raw'][1:], e['uneven'] == b''",
    "tf.io.parse_tensor(e['shapes'], tf.int64)",
    "tf.io.decode_raw(e['uneven'], tf.int32)",
    "tf.io.parse_tensor(e['tensor'], tf.float32)",
    "tf.sparse.to_dense(e['r'])",
    "e['ids'] + 1",
    "e['f'].astype('uint8'), (e['f'] * 1e20).astype('int32')",
    "e['m'].reshape(4)",
    "[0] * e['n'], e['n']",
    "e['n'] + 1 if isinstance(e['n'], np.int64) else e['n']",
    "e['n'] + 1 if e['n'].dtype.type is np.int64 else e['n']",
    "np.array([e['n'] * 3], np.int8)",
    "TABLE[e['n'] * 2]",
    "{str(e['n']): e['n']}",
]


def record(n):
    rng = np.random.default_rng(n)
    return example(
        n=[n],
        side=[2],
        f=[float(rng.normal())],
        m=rng.normal(size=6).tolist(),
        cuts=[n % 6, 6 - n % 6],
        ids=("int64", range(n % 4)),
        words=("bytes", [b"w"] * (n % 3)),
        raw=[rng.bytes(4)],
        uneven=[rng.bytes(n % 3 * 2)],
        tensor=[tf.io.serialize_tensor(rng.normal(size=(2, 2)))],
        shapes=[tf.io.serialize_tensor(np.arange(6).reshape(2 + n % 2, -1))],
    )


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return TFRecordDataset(
        write_records(tmp_path_factory.mktemp("v") / "r", map(record, range(COUNT)))
    )


@pytest.fixture
def real_calls(monkeypatch):
    """The number of elements in each chunk whose rows were called."""
    counts, call_each = [], functions.call_each

    def counting(function, chunk, finish):
        counts.append(len(chunk))
        return call_each(function, chunk, finish)

    monkeypatch.setattr(functions, "call_each", counting)
    return counts


def decoder(*lines):
    scope = dict(NAMES)
    body = "\n    ".join(["e = tf.io.parse_single_example(record, SPEC)", *lines])
    exec(f"def decode(record):\n    {body}", scope)
    return scope["decode"]


def assert_same_either_way(dataset):
    optimised, unoptimised = (exact(stream(iterate(dataset, each))) for each in SETTINGS[:2])
    assert optimised == unoptimised


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", AT_ONCE + EACH_ROW)
def test_the_results_are_those_of_real_calls(records, real_calls, expression):
    dataset = records.map(decoder(f"return {expression}"))
    stream(iter(dataset))
    assert OLD_NUMPY or (sum(real_calls) < COUNT // 2) == (expression in AT_ONCE)
    for following in dataset, dataset.batch(7), dataset.shuffle(50, 0, False).padded_batch(7):
        assert_same_either_way(following)
    assert_same_either_way(dataset.ragged_batch(7))


@pytest.mark.parametrize(
    "lines",
    [
        ["a = b = e['m']", "a /= 2", "return a + 0, b"],
        ["a = e['m']", "b = a[0]", "a += 1", "return b"],
        ["a = e['m']", "b = np.asarray(a)", "b *= 2", "return a"],
        ["a = b = e['n']", "a -= 1", "return a, b"],
        ["a = e['m']", "a += e['n']", "return a"],
        ["a = e['m']", "a[0] = 1", "return a"],
        ["a = tf.sparse.to_dense(e['ids'])", "a += 1", "return e['ids']"],
        ["assert e['n'] != 70", "return e['n']"],
    ],
)
def test_statements_mean_what_they_do_for_one_element(records, lines):
    assert_same_either_way(records.map(decoder(*lines)))


@pytest.mark.parametrize(
    "expression",
    [AT_ONCE[0], "e['m'], e['m'], e['m'].ravel(), e['r'][1:]", "e['ids'], e['r'], -e['n']"],
)
def test_the_contract_holds(records, expression):
    decode = decoder(f"return {expression}")
    check_contract(
        lambda: records.take(9).map(decode), [plain(decode(record(n))) for n in range(9)]
    )


def test_a_map_behind_one_that_only_parses_is_called_at_once(records, real_calls):
    parsed = records.map(decoder("return e['ids'], e['r']"))
    dataset = parsed.map(lambda ids, ragged: (tf.sparse.to_dense(ids), ragged, ids))
    assert [ids.tolist() for ids, _, _ in dataset] == [list(range(n % 4)) for n in range(COUNT)]
    assert sum(real_calls) < COUNT // 2
    for following in parsed.batch(1), parsed.batch(3), dataset.ragged_batch(7):
        assert_same_either_way(following)


def test_arrays_in_memory_are_mapped_at_once_and_left_alone(real_calls):
    def scale(image, label):
        image *= 2
        return image.astype(np.float32) / 255, label

    images = np.arange(4000, dtype=np.uint8).reshape(1000, 2, 2)
    dataset = Dataset.from_tensor_slices((images, np.arange(1000))).map(scale)
    for _ in range(2):
        found, _ = dataset.batch(1000).get_single_element()
        assert exact(found) == exact((images * 2).astype(np.float32) / 255)
    assert OLD_NUMPY or sum(real_calls) < 1000


def test_sequence_examples(tmp_path, real_calls):
    def sequence(n):
        message = SequenceExample()
        message.context.feature["n"].int64_list.value.append(n)
        steps = message.feature_lists.feature_list["steps"]
        steps.SetInParent()
        for step in range(n % 4):
            steps.feature.add().int64_list.value.extend([step, n])
        return message.SerializeToString()

    def decode(record):
        lists = {"steps": tf.io.FixedLenSequenceFeature([2], tf.int64)}
        context, lists = tf.io.parse_single_sequence_example(record, {"n": SCALAR}, lists)
        return context["n"], lists["steps"] + 1

    dataset = TFRecordDataset(write_records(tmp_path / "r", map(sequence, range(COUNT)))).map(
        decode
    )
    assert plain(dataset) == [(n, [[s + 1, n + 1] for s in range(n % 4)]) for n in range(COUNT)]
    assert OLD_NUMPY or sum(real_calls) < COUNT // 2
    assert_same_either_way(dataset.padded_batch(5))


def test_lines_of_csv(tmp_path, real_calls):
    def decode(line):
        *fields, label = tf.io.decode_csv(line, [[0], [""], [0.5]], field_delim=";")
        return dict(zip("ab", fields, strict=True)), label * 2

    (tmp_path / "table").write_text("".join(f"{n};w{n};\n" for n in range(COUNT)))
    dataset = TextLineDataset(tmp_path / "table").map(decode)
    assert plain(dataset) == [({"a": n, "b": b"w%d" % n}, 1.0) for n in range(COUNT)]
    assert OLD_NUMPY or sum(real_calls) < COUNT // 2
    assert_same_either_way(dataset.batch(5))


@pytest.mark.parametrize(
    "statement",
    [
        "items.append(1)",
        "alias = items; alias += [1]",
        "counts['calls'] += 1",
        "missing[len(missing)]",
        "state.calls += 1",
        "alias = total; alias += 1",
        "alias = total; alias += x - x + 1",
        "alias = total[:1]; alias += 1",
        "alias = np.asarray(total); alias += 1",
        "np.add(total, 1, total)",
        "np.add(total, x - x + 1, out=total)",
        "boxed[0].append(1)",
        "next(ticks)",
        "[0 for _ in zip([0], ticks)]",
        "global calls; calls += 1",
        "state.counted",
        "tick()",
    ],
)
def test_an_effect_happens_once_for_each_element(statement):
    class State:
        calls = 0

        @property
        def counted(self):
            self.calls += 1

    def tick():
        nonlocal ticked
        ticked += 1

    ticked, state, items, total, ticks = 0, State(), [], np.zeros(1, int), iter(range(10**6))
    counts, missing, boxed = {"calls": 0}, collections.defaultdict(int), np.empty(1, object)
    boxed[0] = items
    scope = {"np": np, "calls": 0, **locals()}
    exec(f"def function(x):\n    {statement}\n    return x + 1", scope)
    assert plain(Dataset.range(500).map(scope["function"])) == list(range(1, 501))
    effects = len(items), counts["calls"], len(missing), state.calls, total[0], scope["calls"]
    assert sum(effects) + next(ticks) + ticked == 500


def test_a_later_change_outside_is_seen():
    config = types.SimpleNamespace(offset=0)
    elements = iter(Dataset.range(100).repeat().map(lambda x: x + config.offset).batch(100))
    assert next(elements)[0] == 0
    config.offset = 7
    assert any(next(elements)[0] == 7 for _ in range(1000))


@pytest.mark.parametrize("function", [lambda x: 1 / (x - 900), lambda x: (x // 999 * 4) * 2**62])
def test_numpy_still_warns(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(list(Dataset.range(1000).map(function))) == 1000
    assert [warning.category for warning in caught] == [RuntimeWarning]
