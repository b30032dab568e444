"""Text as people save it."""

import codecs
import gzip
import zlib

import pytest
from contract import check_contract
from support import until_error

from ingest import DataLossError, TextLineDataset
from ingest.formats import lines as line_format

LINES = ["first", "", "naïve 東京", "a\tb \x00\x0b\x0c\x85\u2028", "last"]
ENCODED = [line.encode() for line in LINES]


@pytest.fixture
def saved(tmp_path):
    def save(data, name="lines"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("ended", [True, False])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_line_ends_and_bom(saved, end, ended, bom):
    path = saved(bom + end.join(ENCODED) + end * ended)
    check_contract(lambda: TextLineDataset(path), ENCODED)
    assert list(TextLineDataset(path, encoding="utf-8")) == LINES


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (codecs.BOM_UTF8, []),
        (b"\n", [b""]),
        (b"a\rb\nc\r\r\n", [b"a\rb", b"c\r"]),
        (b"a\r\nb\nc\r", [b"a", b"b", b"c"]),
        (b"a\n\r", [b"a"]),
        (b"\xff\x80\n", [b"\xff\x80"]),
        (b"x^2\n", [b"x^2"]),  # starts like ZLIB
        (b"x" * 3_000_000 + b"\ny", [b"x" * 3_000_000, b"y"]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_corners(saved, data, lines):
    assert list(TextLineDataset(saved(data))) == lines


def test_a_last_line_never_joins_the_next_file(saved):
    assert list(TextLineDataset([saved(b"a", "1"), saved(b"b", "2")])) == [b"a", b"b"]


def test_cr_ends_followed_by_lf_are_ambiguous(saved):
    good, error = until_error(TextLineDataset(saved(b"line\r" * 300_000 + b"a\nb\rend")))
    assert good == [b"line"] * 300_000
    assert isinstance(error, DataLossError)
    assert (error.record, error.offset) == (300_000, 1_500_000)
    assert "one kind of line end" in str(error)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
def test_encodings(saved, encoding):
    path = saved("\r\n".join(LINES).encode(encoding))
    check_contract(lambda: TextLineDataset(path, encoding=encoding), LINES)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_needs_its_encoding(saved, encoding):
    with pytest.raises(DataLossError, match=f"pass encoding='{encoding}'"):
        list(TextLineDataset(saved("one line\ntwo\n".encode(encoding))))


def test_utf16_read_as_utf8_is_an_error(saved):
    with pytest.raises(DataLossError, match="line 1 is not valid utf-8"):
        list(TextLineDataset(saved("one\n".encode("utf-16")), encoding="utf-8"))


def test_undecodable_bytes_are_an_error_at_their_line(saved):
    good, error = until_error(TextLineDataset(saved(b"a\nb\ncaf\xe9\nd\n"), encoding="utf-8"))
    assert good == ["a", "b"]
    assert "line 3 is not valid utf-8" in str(error)


def test_text_stays_text_through_functions(saved):
    words = TextLineDataset(saved(b"a b\nc\n"), encoding="ascii").map(str.upper).batch(2)
    assert next(iter(words)).tolist() == ["A B", "C"]


def test_compression(saved):
    text = b"a\nb\n"
    check_contract(
        lambda: TextLineDataset(saved(gzip.compress(text, mtime=0) * 2)), [b"a", b"b"] * 2
    )
    assert list(TextLineDataset(saved(zlib.compress(text)), "zlib")) == [b"a", b"b"]


def test_a_cut_gzip_gives_no_partial_line(saved):
    lines = [b"line number %d" % number for number in range(50)]
    whole = gzip.compress(b"\n".join(lines) + b"\n")
    for length in range(2, len(whole)):
        good, error = until_error(TextLineDataset(saved(whole[:length])))
        assert good == lines[: len(good)]
        assert isinstance(error, DataLossError), length


@pytest.mark.parametrize("ending", [b"", b"\nmore\n"])
def test_a_line_over_the_limit_is_refused(saved, monkeypatch, ending):
    monkeypatch.setattr(line_format, "SIZE_LIMIT", 7_000_000)
    monkeypatch.setattr(line_format, "_LONG_LINE", 1000)
    long_lines = ["x" * 6_000_000, "y" * 7_000_000]
    for encoding in "utf-16", None:
        path = saved("\n".join(long_lines).encode(encoding or "ascii"))
        assert list(map(len, TextLineDataset(path, encoding=encoding))) == [6_000_000, 7_000_000]
    good, error = until_error(TextLineDataset(saved(b"a\n" + b"x" * 9_000_000 + ending)))
    assert good == [b"a"]
    assert "longer than the limit" in str(error)


def test_long_lines_share_one_second_reader(saved, monkeypatch):
    opened, reopen = [], line_format.reopen_content
    monkeypatch.setattr(line_format, "_LONG_LINE", 1000)
    monkeypatch.setattr(
        line_format, "reopen_content", lambda *given: opened.append(given) or reopen(*given)
    )
    lines = [bytes([letter]) * 5_000_000 for letter in b"abcd"]
    assert list(TextLineDataset(saved(gzip.compress(b"\n".join(lines), 1)))) == lines
    assert len(opened) == 1
