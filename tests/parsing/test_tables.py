"""CsvDataset and FixedLengthRecordDataset."""

import csv
import gzip
import io
import random
import zlib

import numpy as np
import pytest
from contract import check_contract, stream
from support import plain, until_error

from ingest import (
    CsvDataset,
    DataLossError,
    FixedLengthRecordDataset,
    InvalidArgumentError,
    TextLineDataset,
    decode_csv,
)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return save


TABLE = b'id,name,price\n1,"a, ""b""\nc", 2.5 \n+2, d ,\n3,"",1e2'
ROWS = [(1, b'a, "b"\nc', 2.5), (2, b" d ", -1.0), (3, b"none", 100.0)]
COLUMNS = ["int64", ["none"], [-1.0]]


def test_csv_keeps_the_contract(saved):
    path = saved(TABLE + b"\r\nx,y,z\r4,e,0\r\n5,f\n")
    expected = [*ROWS, InvalidArgumentError, (4, b"e", 0.0), InvalidArgumentError]
    check_contract(lambda: CsvDataset(path, COLUMNS, header=True), expected)


@pytest.mark.parametrize("resave", [lambda text: b"\xef\xbb\xbf" + text + b"\n", gzip.compress])
def test_csv_drops_a_byte_order_mark_and_detects_compression(saved, resave):
    path = saved(resave(TABLE.partition(b"\n")[2]))
    assert plain(CsvDataset([path, path], COLUMNS)) == ROWS * 2


def test_each_file_has_a_header(saved):
    assert plain(CsvDataset([saved(TABLE)] * 2, COLUMNS, header=True)) == ROWS * 2


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_csv_reads_what_python_writes(saved, line_end, delimiter):
    rng = random.Random(0)
    letters = ["a", "é", " ", '"', "\n", "\r", ",", ";", "\t"]
    rows = [
        (
            "".join(rng.choices(letters, k=rng.randrange(6))),
            rng.randrange(-(2**63), 2**63),
            rng.gauss(0, 1) * 10.0 ** rng.randrange(-300, 300),
        )
        for _ in range(500)
    ]
    text = io.StringIO(newline="")
    options = {"delimiter": delimiter, "lineterminator": line_end}
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **options).writerows(rows)
    path = saved(text.getvalue().encode())
    dataset = CsvDataset(path, [[""], np.int64, np.float64], field_delim=delimiter)
    assert plain(dataset) == [(name.encode(), *numbers) for name, *numbers in rows]


def test_any_bytes_give_rows_or_errors(saved):
    rng = random.Random(0)
    lines = [bytes(rng.choices(b'1,,"" a+', k=rng.randrange(8))) for _ in range(2000)]
    dataset = CsvDataset(saved(b"\n".join(lines) + b"\n"), [[""], [""]], use_quote_delim=False)
    expected = [
        tuple(line.split(b",")) if line.count(b",") == 1 else InvalidArgumentError for line in lines
    ]
    assert [item for (item,) in stream(iter(dataset), 3000)] == expected
    for line in lines[:300]:
        rows, error = until_error(CsvDataset(saved(line), [[""], [""]]))
        if line and error is None:
            assert [[part.decode() for part in rows[0]]] == list(csv.reader([line.decode()]))


def test_defaults_give_the_dtypes(saved):
    defaults = [7, 0.1, "x", np.int64(2**40), np.float64([0.1]), [float("inf")]]
    (row,) = CsvDataset(saved(b',NA,"NA",,,'), defaults, na_value="NA")
    assert row == (7, np.float32(0.1), b"x", 2**40, 0.1, np.inf)
    assert list(map(type, row)) == [np.int32, np.float32, bytes, np.int64, np.float64, np.float32]


def test_decode_csv_parses_lines(saved):
    lines = TextLineDataset(saved(b'1,"a,b"\n,c\n'))
    assert plain(lines.map(lambda line: decode_csv(line, [[7], [""]]))) == [(1, b"a,b"), (7, b"c")]
    batches = lines.batch(2).map(lambda batch: decode_csv(batch, [[0]], select_cols=[0]))
    assert plain(batches) == [([1, 0],)]
    for default, dtype in (
        ([0], np.int32),
        ([0.0], np.float32),
        (np.zeros(1), np.float64),
        (np.int64, np.int64),
    ):
        assert decode_csv(b"1", [default])[0].dtype == dtype


def test_columns_are_selected_or_excluded(saved):
    path = saved(b"1,2,3,4\n5,6,7,8\n")
    assert plain(CsvDataset(path, [[0], [0]], select_cols=[0, 2])) == [(1, 3), (5, 7)]
    assert plain(CsvDataset(path, [[0], [0]], exclude_cols=[0, 2])) == [(2, 4), (6, 8)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1", "expected 2 fields, but found 1"),
        (b"1,a,b", "expected 2 fields, but found 3"),
        (b"1;a", "is field_delim ';'"),
        (b"", "the line is blank"),
        (b",a", "field 0 of .* is missing"),
        (b"1.5,a", "field 0: expected int32, but found b'1.5'"),
        (b"2147483648,a", "field 0: expected int32"),
        (b"0xFFFFFFFF,a", "field 0: expected int32"),
        (b"+-1,a", "field 0: expected int32"),
        (b"  ,a", "only blanks"),
        (b'1,a"b', "field 1 .* use_quote_delim=False"),
        (b'1,"a"b', "field 1 .* double its quotes"),
        (b'1,"a', "never closed"),
    ],
)
def test_a_bad_row_is_named(saved, line, message):
    dataset = CsvDataset(saved(b"0,z\n" + line + b"\n"), ["int32", "string"])
    with pytest.raises(InvalidArgumentError, match=f"file, record 1, byte offset 4: .*{message}"):
        list(dataset)


def test_ignore_errors_drops_only_the_bad_rows(saved):
    lines = [b"x" if n % 7 == 3 else b"%d" % n for n in range(2000)]
    dataset = CsvDataset(saved(b"\n".join(lines)), ["int32"]).ignore_errors()
    assert plain(dataset) == [(n,) for n in range(2000) if n % 7 != 3]


@pytest.mark.parametrize(
    ("content", "header", "message"),
    [
        (b"id\n1", False, "header=True"),
        (b"", True, "the file is empty"),
        (b'"id\n1\n2\n', True, "leaves a quote open"),
        ("1\n2\n".encode("utf-16"), False, "UTF-16"),
    ],
)
def test_a_bad_start_is_explained(saved, content, header, message):
    with pytest.raises((InvalidArgumentError, DataLossError), match=message):
        list(CsvDataset(saved(content), ["int32"], header=header))


@pytest.mark.parametrize(
    "arguments",
    [
        {"record_defaults": []},
        {"record_defaults": [[1, 2]]},
        {"record_defaults": [np.uint8]},
        {"field_delim": "::"},
        {"field_delim": '"'},
        {"select_cols": [1, 0]},
        {"select_cols": [0]},
        {"select_cols": [0, 1], "exclude_cols": [2]},
        {"exclude_cols": [3]},
    ],
)
def test_bad_csv_arguments_are_refused(arguments):
    with pytest.raises(InvalidArgumentError):
        CsvDataset("unread", **{"record_defaults": [[0], [0]], **arguments})


FIXED = b"head" + bytes(range(30)) + b"the footer"
RECORDS = [bytes(range(start, start + 3)) for start in range(0, 30, 3)]


@pytest.mark.parametrize(
    ("compress", "named"), [(bytes, None), (gzip.compress, None), (zlib.compress, "ZLIB")]
)
def test_fixed_length_records_keep_the_contract(saved, compress, named):
    path = saved(compress(FIXED))
    check_contract(lambda: FixedLengthRecordDataset(path, 3, 4, 10, None, named), RECORDS)


def test_records_may_start_like_a_compressed_file(saved):
    for start, named in (
        (b"\x1f\x8b\0\0", None),
        (b"\x78\x9c\0\0", None),
        (b"\x1f\x8b\x08\0", "NONE"),
    ):
        dataset = FixedLengthRecordDataset(saved(start * 4), 4, compression_type=named)
        assert list(dataset) == [start] * 4


def test_a_wrong_size_is_refused_before_any_record(saved):
    for sizes, message in ((4, 4, 10), "not whole records of 4"), ((3, 40, 10), "too few"):
        records, error = until_error(FixedLengthRecordDataset(saved(FIXED), *sizes))
        assert not records and isinstance(error, InvalidArgumentError) and message in str(error)
    with pytest.raises(InvalidArgumentError, match="record_bytes"):
        FixedLengthRecordDataset("unread", 0)


def test_a_compressed_file_shows_a_wrong_size_at_its_end(saved):
    records, error = until_error(FixedLengthRecordDataset(saved(gzip.compress(b"abcde")), 2))
    assert records == [b"ab", b"cd"]
    assert isinstance(error, DataLossError) and (error.record, error.offset) == (2, 4)
