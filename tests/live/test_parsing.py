"""Parsing and decoding beside TensorFlow: the same values, dtypes, key order and refusals."""

import io
import json
import random

import numpy as np
import pytest
from contract import stream
from PIL import Image
from support import exact, write_records
from wire_format import KINDS, random_values, record

import ingest
from ingest import tf as ours

REFUSED = "refused"
# TensorFlow refuses a record that lacks row splits; here it has no rows.
ROW_SPLITS = 6


def as_ours(tf, value):
    if isinstance(value, dict):
        return {key: as_ours(tf, child) for key, child in value.items()}
    if isinstance(value, (tuple, list)):
        return tuple(as_ours(tf, child) for child in value)
    if isinstance(value, tf.RaggedTensor):
        return ingest.RaggedTensor(as_ours(tf, value.values), value.row_splits.numpy())
    if isinstance(value, tf.SparseTensor):
        return ingest.SparseTensor(*as_ours(tf, (value.indices, value.values, value.dense_shape)))
    return value.numpy() if tf.is_tensor(value) else value


def outcomes(tf, program):
    """Ours and TensorFlow's."""
    results = []
    for library in ours, tf:
        try:
            results.append(as_ours(tf, program(library)))
        except (library.errors.InvalidArgumentError, ValueError):
            results.append(REFUSED)
    return results


def agree(tf, program):
    found, expected = outcomes(tf, program)
    assert exact(found) == exact(expected)
    return expected is not REFUSED


def specs(tf, name):
    dtype, io, ragged = getattr(tf, name), tf.io, tf.io.RaggedFeature
    default = "?" if name == "string" else 3 if name == "int64" else 0.5
    lengths, pairs = ragged.RowLengths("lengths"), ragged.UniformRowLength(2)
    return [
        io.VarLenFeature(dtype),
        ragged(dtype),
        ragged(dtype, row_splits_dtype=tf.int64),
        ragged(dtype, partitions=[pairs], validate=True),
        ragged(dtype, partitions=[lengths], validate=True),
        ragged(dtype, "x", [ragged.RowLengths("halves"), pairs], validate=True),
        ragged(dtype, partitions=[ragged.RowSplits("splits")], validate=True),
        ragged(dtype, partitions=[ragged.RowStarts("starts")], validate=True),
        ragged(dtype, partitions=[ragged.RowLimits("limits")], validate=True),
        ragged(dtype, partitions=[ragged.ValueRowIds("ids")], validate=True),
        ragged(dtype, partitions=[ragged.RowLengths("outer"), lengths], validate=True),
        io.FixedLenSequenceFeature([], dtype, True),
        io.FixedLenSequenceFeature([2], dtype, True),
        io.FixedLenSequenceFeature([2], dtype),
        io.FixedLenSequenceFeature([1, 2], dtype, True, default),
        io.FixedLenFeature([2], dtype),
        io.FixedLenFeature([2, 1], dtype, [default] * 2),
        io.SparseFeature("places", "x", dtype, 50),
        io.SparseFeature(["ids", "places"], "x", dtype, [9, 50]),
    ]


def partitioned(rng, dtype):
    """Values under "x", with every kind of partition of them."""
    halves = rng.choice([[1], [1], [0, 1], [2, 0, 1]])
    lengths = [2 * half for half in halves]
    splits = np.cumsum([0, *lengths]).tolist()
    numbers = {
        "halves": halves,
        "lengths": lengths,
        "outer": [1, len(lengths) - 1],
        "splits": splits,
        "starts": splits[:-1],
        "limits": splits[1:],
        "ids": np.repeat(range(len(lengths)), lengths).tolist(),
        "places": rng.sample(range(50), splits[-1]),
    }
    values = {"x": (dtype, random_values(rng, dtype, splits[-1]))}
    return values | {key: ("int64", stored) for key, stored in numbers.items()}


@pytest.mark.parametrize("dtype", KINDS)
def test_features_of_examples(tensorflow, dtype):
    rng = random.Random(0)
    records = [record(partitioned(rng, dtype)) for _ in range(6)]
    inputs = [
        *records[:3],
        records,
        records[:1],
        b"",
        [b"", records[0]],
        record({"x": (dtype, [])}),
    ]
    parsed = [
        agree(
            tensorflow,
            lambda tf, given=given, index=index: tf.io.parse_example(
                given, {"x": specs(tf, dtype)[index]}
            ),
        )
        for index in range(len(specs(ours, dtype)))
        for given in inputs[: 5 if index == ROW_SPLITS else None]
    ]
    assert sum(parsed) > 100 and not all(parsed)


@pytest.mark.parametrize("dtype", KINDS)
def test_feature_lists(tensorflow, dtype):
    rng = random.Random(1)

    def sequence(length):
        steps = [partitioned(rng, dtype) for _ in range(length)]
        lists = {
            key: (kind, [step[key][1] for step in steps]) for key, (kind, _) in steps[0].items()
        }
        return record({"n": ("int64", [length])}, lists)

    records = [sequence(length) for length in (2, 1, 3)]
    pairs = [record({}, {"x": (dtype, [random_values(rng, dtype, 2)] * n)}) for n in (2, 0, 3)]

    def parse(tf, given, index):
        parser = tf.io.parse_sequence_example
        parser = tf.io.parse_single_sequence_example if isinstance(given, bytes) else parser
        return parser(
            given, {"n": tf.io.FixedLenFeature([], tf.int64, 0)}, {"x": specs(tf, dtype)[index]}
        )

    parsed = [
        agree(tensorflow, lambda tf, given=given, index=index: parse(tf, given, index))
        for index in range(len(specs(ours, dtype)))
        for given in [
            records,
            records[0],
            *([pairs, pairs[0], [b"", pairs[0]]] * (index < 4 or index > 10)),
        ]
    ]
    assert sum(parsed) > 35 and not all(parsed)


def test_key_order_and_an_empty_batch(tensorflow):
    def features(tf):
        return {
            "a": tf.io.SparseFeature("i", "v", tf.float32, 3),
            "b": tf.io.RaggedFeature(tf.int64),
            "c": tf.io.FixedLenFeature([2], tf.string, ["", ""]),
            "B": tf.io.FixedLenSequenceFeature([2], tf.int64, True),
            "d": tf.io.VarLenFeature(tf.string),
        }

    for given in [b""], np.array([], object):
        assert agree(tensorflow, lambda tf, given=given: tf.io.parse_example(given, features(tf)))


def test_the_corpus(tensorflow, corpus):
    """Each file of Examples, with the features that are inferred from it."""

    def translated(features):
        return {
            name: getattr(tensorflow.io, type(spec).__name__)(
                **spec._asdict() | {"dtype": tensorflow.as_dtype(spec.dtype)}
            )
            for name, spec in features.items()
        }

    compared = 0
    for item in json.loads((corpus / "manifest.json").read_text("utf-8")):
        try:
            schema = ingest.infer_schema(corpus / item["file"])
        except ingest.errors.OpError:
            continue
        records = ingest.TFRecordDataset(corpus / item["file"])
        found = next(iter(records.batch(10_000).parse()))
        if isinstance(schema, dict):
            expected = tensorflow.io.parse_example(list(records), translated(schema))
        else:
            expected = tensorflow.io.parse_sequence_example(list(records), *map(translated, schema))
        assert exact(found) == exact(as_ours(tensorflow, expected)), item["file"]
        compared += 1
    assert compared >= 15


NUMERIC = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]


@pytest.mark.parametrize("dtype", [*NUMERIC, "string"])
def test_tensors(tensorflow, dtype):
    values = (
        np.array([b"a", b"", b"\0"] * 2, object)
        if dtype == "string"
        else np.arange(6).astype(dtype)
    )
    for array in values.reshape(2, 3), values[:0], values[1:2].reshape(()):
        assert agree(tensorflow, lambda tf, array=array: tf.io.serialize_tensor(array))
    listed = tensorflow.make_tensor_proto(values[1:3].tolist(), dtype, [4]).SerializeToString()
    for given in listed, ingest.serialize_tensor(values):
        assert agree(
            tensorflow, lambda tf, given=given: tf.io.parse_tensor(given, getattr(tf, dtype))
        )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "int64", "complex64"])
@pytest.mark.parametrize("options", [{}, {"little_endian": False}, {"fixed_length": 8}])
def test_decode_raw(tensorflow, dtype, options):
    if dtype in ("complex64", "float16") and "fixed_length" in options:
        pytest.skip("TensorFlow has no such operation")
    for given in b"", bytes(range(16)), b"abc", [[b"12345678"], [b"abcdefgh"]], [b"", b"12345678"]:
        agree(
            tensorflow,
            lambda tf, given=given: tf.io.decode_raw(given, getattr(tf, dtype), **options),
        )


def test_csv_rows_and_errors(tensorflow, tmp_path):
    rng = random.Random(2)
    numbers = ["1", "-2", " 3 ", "+4", "", '"5"', '""', "NA", "1.5", "1e3", ".5", "inf", "x", "007"]
    numbers += ["2147483648", "0.1234567890123456789", "1e-50", "1e50", "- 1", "1_0"]
    texts = ["a", " b ", "", "NA", '"c,d"', '"e""f"', '"g\nh"', '"NA"', "é"]
    lines = [
        ",".join([rng.choice(numbers[:9] + numbers), rng.choice(numbers), rng.choice(texts)])
        + rng.choice(["\n"] * 6 + ["\r\n", "\r", ",\n", "\n\n"])
        for _ in range(600)
    ]
    path = tmp_path / "table.csv"
    path.write_bytes("".join(lines).encode())
    for defaults, options in [
        (lambda tf: [tf.int32, [0.25], ["none"]], {"na_value": "NA"}),
        (lambda tf: [tf.constant([8], tf.int64), tf.float64, tf.string], {"header": True}),
        (lambda tf: [[0.5]], {"select_cols": [1]}),
        (lambda tf: [[""], [""]], {"exclude_cols": [1]}),
    ]:
        found, expected = (
            [
                REFUSED if isinstance(row, type) else exact(as_ours(tensorflow, row))
                for (row,) in stream(
                    iter(tf.data.experimental.CsvDataset(str(path), defaults(tf), **options)), 999
                )
            ]
            for tf in (ours, tensorflow)
        )
        assert found == expected
        assert 20 < expected.count(REFUSED) < len(expected) - 100


def test_fixed_length_records(tensorflow, tmp_path):
    names = [write_records(tmp_path / name, [name.encode() * 8] * 3) for name in "ab"]
    for sizes in (24,), (8, 3, 5), (7,), (1, 70, 70):
        agree(
            tensorflow,
            lambda tf, sizes=sizes: list(
                tf.data.FixedLengthRecordDataset(names, *sizes, num_parallel_reads=2)
            ),
        )


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("JPEG", mode) for mode in ("L", "RGB")],
        ("BMP", "RGB"),
        ("GIF", "P"),
    ],
)
def test_images(tensorflow, kind, mode):
    rows, columns = np.mgrid[:21, :30]
    pixels = np.dstack([8 * rows, 8 * columns, 4 * (rows + columns), 255 - rows]).astype(np.uint8)
    source = Image.fromarray(pixels if "A" in mode else pixels[..., :3])
    source.convert(mode).save(file := io.BytesIO(), kind)
    content = file.getvalue()
    counts = {"PNG": (0, 1, 3, 4), "JPEG": (0, 1, 3)}.get(kind, (0, 3))
    for channels in counts[: 3 if mode == "1" else None]:  # TensorFlow gives that an alpha of 1
        found, expected = outcomes(
            tensorflow, lambda tf, n=channels: tf.io.decode_image(content, n)
        )
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        rounding = 6 if kind == "JPEG" else channels == 1
        assert np.abs(found.astype(int) - expected).max() <= rounding, channels
    for ratio in (1, 2, 8) * (kind == "JPEG"):
        assert agree(
            tensorflow,
            lambda tf, ratio=ratio: tf.io.decode_jpeg(
                content, 0, ratio, dct_method="INTEGER_ACCURATE"
            ),
        )
