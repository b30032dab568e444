"""Tables and JSON Lines as people save them."""

import datetime
import math

import pytest

from ingest.convert import convert
from ingest.errors import InvalidArgumentError

pq = pytest.importorskip("pyarrow.parquet")

CLEAN = 'id,name,price,zip\n1,Zoë,9.99,00123\n2,"a, ""b""\nc",1234.5,10001\n3,NA,,\n'
EXPECTED = {
    "id": [1, 2, 3],
    "name": ["Zoë", 'a, "b"\nc', "NA"],
    "price": [9.99, 1234.5, None],
    "zip": ["00123", "10001", None],
}
SEMICOLONS = CLEAN.replace(",", ";").replace("a;", "a,")


@pytest.fixture
def load(tmp_path):
    def load(content, name="in.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        convert(tmp_path / name, tmp_path / "out.parquet", overwrite=True, check=True, **options)
        return pq.read_table(tmp_path / "out.parquet").to_pydict()

    return load


def line_ends(end):
    return CLEAN.replace("\n", end).replace(f'"{end}c', '"\nc')


SAME = {
    "clean": CLEAN,
    "mark": "\ufeff" + CLEAN,
    "crlf": line_ends("\r\n"),
    "cr": line_ends("\r"),
    "no last line end": CLEAN[:-1],
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "blank rows": "\n" + CLEAN.replace("\n3", "\n\n  \n,,,\n3") + ",,,\n\n",
    "trailing delimiters": line_ends(",\n"),
    "padding": SEMICOLONS.replace(";", ", "),
}


@pytest.mark.parametrize("form", SAME)
def test_saved_forms(load, form):
    assert repr(load(SAME[form])) == repr(EXPECTED)


@pytest.mark.parametrize("title", ["Sales, 2024\n\n", "Sales,,,\n,,,\n", "By: me\nOn,Monday\n"])
def test_a_title_is_left_out_and_reported(load, title):
    with pytest.warns(UserWarning, match="above the header: '" + title[:2]):
        assert load(title + CLEAN) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "not utf-8.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "not utf-8.*--encoding", {"encoding": "utf-16"}),
        (CLEAN + "Total,,1244.49,\n\n", "'Total'.*--skip-footer 1", {"skip_footer": 1}),
        (CLEAN + "Source: us\n", "line 6 has 1 cells.*--skip-footer", {"skip_footer": 1}),
        (CLEAN.replace("zip\n", "zip\n,,EUR,\n"), "'EUR'.*--skip-rows 1", {"skip_rows": 1}),
        ("a,b,,c\n" + CLEAN, "no name for column 3.*--header-row", {"header_row": 2}),
    ],
)
def test_a_message_names_the_option_that_reads_the_file(load, content, message, options):
    with pytest.raises(InvalidArgumentError, match=message):
        load(content)
    assert load(content, **options) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1.234;x\n", "'1.234'.*--decimal", {"decimal": ","}, {"a": [1234.0], "b": ["x"]}),
        ('a,b\n"1,234",x\n', "'1,234'.*--decimal", {"decimal": "."}, {"a": [1234.0], "b": ["x"]}),
        (
            'a,b\n"1,2",x\n',
            "--type a=string",
            {"types": {"a": "string"}},
            {"a": ["1,2"], "b": ["x"]},
        ),
        ("a\tb\n1.200\tx\n7\ty", "--decimal", {"decimal": ","}, {"a": [1200, 7], "b": ["x", "y"]}),
        ("a,b;c\nd,e;f\n", "--delimiter", {"delimiter": ";"}, {"a,b": ["d,e"], "c": ["f"]}),
        (
            "5,x\n6,y\n",
            "--header-row",
            {"header_row": 0},
            {"column_1": [5, 6], "column_2": ["x", "y"]},
        ),
        (
            'a,b\n1,"x\n2,y\n',
            "line 2.*never closed",
            {"quotes": False},
            {"a": [1, 2], "b": ['"x', "y"]},
        ),
        ('a\tb\n1\t"x" y\n', "line 2.*--no-quotes", {"quotes": False}, {"a": [1], "b": ['"x" y']}),
    ],
)
def test_nothing_is_guessed(load, content, message, options, expected):
    with pytest.raises(InvalidArgumentError, match=message):
        load(content)
    assert load(content, **options) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+4912345", "+4954321"], None),
        (["1234567890123456789012", "1"], None),
        (["9007199254740993", "0.5"], None),
        (["0x1F", "0x20"], None),
        (["2024-01-31", "01/02/2024"], None),
        (['5" disk', " x "], None),
        (["9007199254740993", " \u22122 "], [9007199254740993, -2]),
        (["1e3", "-inf", ".5", "2"], [1000.0, -math.inf, 0.5, 2.0]),
        (["TRUE", "false"], [True, False]),
        (["base64:/wA=", "base64:"], [b"\xff\0", b""]),
    ],
)
@pytest.mark.filterwarnings("ignore:column 'a' stays text")
def test_types(load, cells, expected):
    content = "k,a\n" + "".join(f"k,{cell}\n" for cell in cells)
    assert repr(load(content)["a"]) == repr(expected or cells)


def test_a_column_that_turns_to_text_late(load):
    content = "id,n\n" + "12345678,1\n" * 500_000 + "1,n/a\n"
    with pytest.warns(UserWarning, match="'n' stays text because 'n/a'.*--null"):
        assert load(content)["n"][-2:] == ["1", "n/a"]
    assert load("id,n\n1,1\n1,n/a\n", nulls=["n/a"])["n"] == [1, None]


@pytest.mark.parametrize("cell", ["$5", "5 €", "12%", "(0.25)", "0.25-"])
def test_amounts_stay_text_and_are_reported(load, cell):
    with pytest.warns(UserWarning, match="'a' stays text"):
        assert load(f"a\n{cell}\n")["a"] == [cell]


def test_quoted_line_ends_across_blocks(load):
    cell = "line\r\n" * 1_000_000
    assert load(f'a,b\r\n1,"{cell}"\r\n2,x\r\n') == {"a": [1, 2], "b": [cell, "x"]}


def test_small_tables(load):
    assert load("name\nSmith, J\nLee\nKim\n", delimiter="\t") == {
        "name": ["Smith, J", "Lee", "Kim"]
    }
    assert load("a\tb\n1.200\t7.000\n") == {"a": [1.2], "b": [7.0]}
    assert load("n\n1\n2\n") == {"n": [1, 2]}
    assert load(",a\n0,x\n1,y\n") == {"column_1": [0, 1], "a": ["x", "y"]}
    with pytest.warns(UserWarning, match="no rows"):
        assert load("a,b\n") == {"a": [], "b": []}
    for content, message in (
        ("", "empty"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\n1,2\n3\n", "line 3 has 1"),
    ):
        with pytest.raises(InvalidArgumentError, match=message):
            load(content)


def test_json_lines(load):
    content = '\ufeff{"a":1,"day":"2024-01-31"}\r\n \r\n{"a":Infinity,"b":{"c":["NaN \\" NaN"]}}'
    assert load(content, "in.jsonl") == {
        "a": [1.0, math.inf],
        "day": ["2024-01-31", None],
        "b": [None, {"c": ['NaN " NaN']}],
    }
    big = '{"a":18446744073709551615}\n{"a":1}\n'
    assert load(big, "in.jsonl", types={"a": "uint64"}) == {"a": [2**64 - 1, 1]}
    mixed = '{"a":1,"b":1}\n{"a":"x","b":2}\n'
    assert load(mixed, "in.jsonl", columns=["b"]) == {"b": [1, 2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":18446744073709551615}', "round 18446744073709551615.*--type a=uint64"),
        ('{"a":9007199254740993}\n{"a":0.5}', "round 9007199254740993"),
        ('{"a":1}\n\n{"a":"x"}\n', "line 3.*number to string"),
        ('{"a":1}\n{"a":1,}', "line 2.*not JSON"),
        ('{"a":7.310586204417293e-301}', "kept for reading NaN"),
        ('[\n  {"a":1}\n]', "line 1: not an object; `jq"),
        ('[{"a":1}]', "line 1: not an object"),
        ('{"a":' + "[" * 70 + "]" * 70 + "}", "limit of 64 levels"),
        (b'{"a":"x"}\n{"a":"\xe9"}', "line 2.*--encoding"),
    ],
)
def test_bad_json_lines(load, content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        load(content, "in.jsonl")


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "codes",
    [["192.168.100.200", "10.100.100.100"], ["555 123 456", "555 999 000"], ["12E3", "45E6"]],
)
def test_codes_that_would_pass_for_numbers_stay_text(load, codes, delimiter):
    lines = [f"{code}{delimiter}1" for code in codes]
    assert load("\n".join([f"code{delimiter}n", *lines]))["code"] == codes


def test_addresses_do_not_settle_the_decimal_mark(load):
    with pytest.raises(InvalidArgumentError, match="--decimal"):
        load("address;price\n192.168.100.200;1.234\n")


def test_points_between_thousands_in_a_file_of_commas_name_the_flag(load):
    with pytest.raises(InvalidArgumentError, match="--decimal"):
        load("a,b\n1.234.567,1\n")


@pytest.mark.parametrize(
    ("content", "name", "kind"),
    [
        ("a\n1e400\n", "in.csv", "float64"),
        ("a\n1e300\n", "in.csv", "float32"),
        ('{"a": 1e300}', "in.jsonl", "float32"),
        ('{"a": 2}', "in.jsonl", "bool"),
    ],
)
def test_a_number_that_a_type_cannot_hold_is_an_error(load, content, name, kind):
    with pytest.raises(InvalidArgumentError, match="column 'a' does not fit"):
        load(content, name, types={"a": kind})


@pytest.mark.parametrize(
    ("name", "content"), [("in.csv", "a,b\n-5,01:02:03"), ("in.jsonl", '{"a":"-5","b":"01:02:03"}')]
)
def test_times_are_read_back_from_their_text(load, name, content):
    found = load(content, name, types={"a": "duration[s]", "b": "time32[s]"})
    assert found == {"a": [datetime.timedelta(seconds=-5)], "b": [datetime.time(1, 2, 3)]}


def test_infinities_and_signed_nans_fit_any_float(load):
    assert load("a\n-inf\n1\n", types={"a": "float32"}) == {"a": [-math.inf, 1]}
    found = load('{"a": -NaN, "b": Infinity}', "in.jsonl", types={"b": "float32"})
    assert math.isnan(found["a"][0]) and found["b"] == [math.inf]


def test_the_warning_counts_the_rows_above_the_header(load):
    with pytest.warns(UserWarning, match="'Sales report' and 1 more; if 'id' .* --header-row"):
        assert load("Sales report\nAll regions\n\n" + CLEAN) == EXPECTED


@pytest.mark.parametrize(
    "cells",
    [
        ["Ann", "Lee", "Smith, John", "Doe, Jane"],
        ["Smith, John", "Doe, Jane", "Roe, Kim"],
        ["Ann", "", "Smith, John", "Doe, Jane"],
        ["red", "red,green", "blue,red"],
        ["Ann", "Lee", "Kim", "", "a;b", "c;d"],
        ["x", "a|b", "c|d"],
        ["bolts, large", "nuts, 5"],
        ["foo", "", "bar,baz", "x,y"],
        ["foo", "bar,baz", "x,1", "y,2"],
        ["Ann Lee", "", "bolts,large,zinc", "nuts,5,steel", "pins,7,brass"],
    ],
)
def test_one_column_with_bare_delimiters_is_not_taken_for_titles(load, cells):
    content = "\n".join(["name", *cells])
    with pytest.raises(InvalidArgumentError, match=r"without quotes.*--header-row.*--delimiter"):
        load(content)
    assert load(content, delimiter="\t") == {"name": list(filter(None, cells))}


def test_the_last_line_counts_in_finding_the_header_even_without_its_end(load):
    with pytest.warns(UserWarning, match="above the header"):
        assert load("Sales\nid,n\n1,2") == {"id": [1], "n": [2]}


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("who,said\nAnn,yes\nLee,no,no,never\nKim,well,yes,maybe\nRoe,a,b,c\n", 3),
        ("who,said\nAnn,yes\n\nLee,no,no,never\nKim,well,yes,maybe\nRoe,a,b,c\n", 4),
        ("who,said\nLee,no,no,never\nKim,in,room,12\nRoe,at,gate,7\n", 2),
        ("full name\nAnn Lee\n\nSmith,John\nDoe,2nd\n", 4),
    ],
)
def test_rows_before_bare_delimiters_are_not_taken_for_titles(load, content, line):
    with pytest.raises(InvalidArgumentError, match=f"more cells.*--header-row {line} "):
        load(content)


@pytest.mark.parametrize("title", ["People\n\n", "People,\n", "# People\n"])
def test_a_title_above_nothing_but_text_needs_a_sign_or_the_flag(load, title):
    table, expected = "name,city\nAnn,Oslo\n", {"name": ["Ann"], "city": ["Oslo"]}
    with pytest.warns(UserWarning, match="above the header"):
        assert load(title + table) == expected
    with pytest.raises(InvalidArgumentError, match="--header-row 2"):
        load("People\n" + table)
    assert load("People\n" + table, header_row=2) == expected


def test_an_inch_mark_opens_no_quote_among_padded_cells(load):
    assert load('a, b\n5" disk, "x, y"\n') == {"a": ['5" disk'], "b": ["x, y"]}


def test_a_stray_quote_is_placed_by_its_line(load):
    with pytest.raises(InvalidArgumentError, match="line 4 has a quote"):
        load('a,b\r1,"é\ré"\r2,"x\r3,"y"\r')
