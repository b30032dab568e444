"""Reading through real clients from servers that are slow, fail, or change their files."""

import collections
import gzip
import io
import itertools
import json
import logging
import multiprocessing
import os
import random
import threading
import time
import traceback
import zipfile

import pytest
from contract import check_contract, iterate
from support import framed, python, until_error

from ingest import Dataset, FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from ingest.engine.context import Settings
from ingest.errors import (
    DataLossError,
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)
from ingest.storage import budget
from tools import http_server

_random = random.Random(0)
RECORDS = [_random.randbytes(10_000) for _ in range(300)]
CONTENT = framed(RECORDS)
PACKED = gzip.compress(CONTENT, 1)
SECRET = "hunter2hunter2"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("ingest.storage.failures.FIRST_DELAY", 0.0001)


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(budget.Budget.__init__, "__defaults__", (1 << 20,))


@pytest.fixture(params=["http", "s3", "gcs"])
def faulty(request, http):
    """Each real client, aimed at the server that fails: a function from content to a dataset."""
    if request.param == "http":
        return lambda content: TFRecordDataset(http.put("a", content))
    pytest.importorskip(f"{request.param}fs")
    if request.param == "s3":
        once = {"retries": {"total_max_attempts": 1}}
        options = {
            "anon": True,
            "config_kwargs": once,
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        url, name = "s3://bucket/a", "bucket/a"
    else:
        options = {"token": "anon", "project": "test"}
        url, name = "gs://bucket/a", "download/storage/v1/b/bucket/o/a"

    def dataset(content):
        http.put(name, content)
        return TFRecordDataset(url, storage_options=options | {"endpoint_url": http.root})

    return dataset


def shards(store, count):
    """Each file holds its number twice."""
    return [store.put(f"part-{index:03}", b"%d\n%d\n" % (index, index)) for index in range(count)]


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_every_store(store):
    urls = [store.put("a", CONTENT), store.put("b", b""), store.put("c", PACKED)]
    assert list(TFRecordDataset(urls, storage_options=store.options)) == RECORDS * 2
    with pytest.raises(NotFoundError, match=f"{store.url('d')}: no such file"):
        list(TFRecordDataset(store.url("d"), storage_options=store.options))


def test_contract(http):
    shards(http, 3)
    names = Dataset.list_files(http.url("*"), shuffle=False)
    expected = [b"0", b"1", b"0", b"1", b"2", b"2"]
    check_contract(lambda: names.interleave(TextLineDataset, 2), expected)


def test_chained_urls(store, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as members:
        members.writestr("d/a", CONTENT)
        members.writestr("d/b", framed([b"last"]))
    (tmp_path / "all.zip").write_bytes(archive.getvalue())
    options = {store.root.partition(":")[0]: store.options or {}}
    store.put("plain", CONTENT + framed([b"last"]))
    cached = options | {"simplecache": {"cache_storage": str(tmp_path / "copies")}}
    for url, given in [
        (f"zip://d/*::{store.put('all.zip', archive.getvalue())}", options),
        (f"zip://d/*::{tmp_path}/all.zip", None),
        (f"simplecache::{store.url('plain')}", cached),
        (f"simplecache::{store.url('pl*')}", cached),
    ]:
        assert list(TFRecordDataset(url, storage_options=given)) == [*RECORDS, b"last"], url


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, content in members.items():
            writer.writestr(name, content)
    return archive.getvalue()


@pytest.fixture(params=["zip://a::{}.zip", "zip://*::simplecache::{}.zip", "simplecache::{}"])
def chained(request, http, tmp_path):
    http.put("a", CONTENT)
    http.put("a.zip", zipped({"a": CONTENT}))
    copies = {"simplecache": {"cache_storage": str(tmp_path)}}
    options = copies if "simplecache" in request.param else None
    return TFRecordDataset(request.param.format(http.url("a")), storage_options=options)


def test_failures_behind_a_chain_are_retried(http, chained):
    faults = itertools.cycle([503, "reset", "short", "less", None, None])
    http.server.fault = lambda request: next(faults)
    assert list(chained) == RECORDS


def test_a_refusal_behind_a_chain_is_no_missing_file(http, chained):
    http.server.fault = lambda request: 403
    with pytest.raises(PermissionDeniedError, match=http.url("a")):
        list(chained)


def test_a_chain_needs_no_ranges(http, chained):
    http.server.honours_ranges = False
    assert list(chained) == RECORDS


def test_a_failed_download_leaves_no_copy(http, tmp_path):
    url = "simplecache::" + http.put("a", CONTENT)
    dataset = TFRecordDataset(url, storage_options={"cache_storage": str(tmp_path)})
    http.server.fault = lambda request: 500 if request.start else None
    with pytest.raises(UnavailableError, match="500"):
        list(dataset)
    assert list(tmp_path.iterdir()) == []
    http.server.fault = lambda request: None
    assert list(dataset) == RECORDS
    http.server.requests.clear()
    assert list(dataset) == RECORDS
    assert [request.headers["Range"] for request in http.server.requests] == ["bytes=0-0"]


def test_an_archive_that_is_replaced_between_members(http):
    url = http.put("a.zip", zipped(dict.fromkeys("ab", CONTENT * 2)))

    def member(name):
        if name == b"b":
            http.put("a.zip", zipped(dict.fromkeys("ab", framed(RECORDS[::-1]) * 2)))
        return TFRecordDataset(f"zip://{name.decode()}::{url}")

    with pytest.raises(FailedPreconditionError, match="a.zip has changed"):
        list(Dataset.from_tensor_slices(["a", "b"]).flat_map(member))


def test_shards_and_directories_in_an_archive(http):
    url = http.put("a.zip", zipped({f"d/x-0000{n}-of-00002": b"%d" % n for n in range(2)}))
    assert list(TextLineDataset(f"zip://d/x@2::{url}")) == [b"0", b"1"]
    with pytest.raises(NotFoundError, match=rf"its files are 'zip://d/\*::{url}'"):
        list(TextLineDataset(f"zip://d::{url}"))


def test_a_cached_copy_of_another_size_is_refused(http, tmp_path):
    url = "simplecache::" + http.put("a", b"1\n2\n")
    dataset = TextLineDataset(url, storage_options={"cache_storage": str(tmp_path)})
    assert list(dataset) == [b"1", b"2"]
    http.put("a", b"3\n")
    with pytest.raises(UnavailableError, match="out of date"):
        list(dataset)


def test_a_wrapped_local_filesystem(tmp_path):
    (tmp_path / "a").write_bytes(CONTENT)
    options = {"path": str(tmp_path), "target_protocol": "file"}
    assert list(TFRecordDataset("dir://a", storage_options=options)) == RECORDS


def test_options_on_the_command_line(s3):
    s3.put("a", CONTENT)
    arguments = "count", s3.url("*"), "--storage-options", json.dumps(s3.options)
    assert "300" in python("-m", "ingest", *arguments).stdout


@pytest.mark.parametrize("content", [CONTENT, PACKED], ids=["plain", "gzip"])
def test_failures_lose_and_repeat_nothing(http, faulty, content):
    faults = iter(["reset", 503, "short", 429, "less", 500, None] * 2)
    http.server.fault = lambda request: next(faults, None)
    assert list(faulty(content)) == RECORDS


def test_a_short_body_resumes_from_its_last_byte(http):
    faults = iter(["less", "short"])
    http.server.fault = lambda request: next(faults, None)
    assert list(TextLineDataset(http.put("a", b"1234567\n"))) == [b"1234567"]
    assert [request.start for request in http.server.requests] in ([0, 4, 6], [0, 4, 4])


def test_a_stall_times_out(http):
    aiohttp = pytest.importorskip("aiohttp")
    faults = iter(["stall"])
    http.server.fault = lambda request: next(faults, None)
    options = {"client_kwargs": {"timeout": aiohttp.ClientTimeout(sock_read=0.3)}}
    assert list(TFRecordDataset(http.put("a", CONTENT), storage_options=options)) == RECORDS


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_failures_of_a_server_without_ranges(http, framing):
    http.server.honours_ranges, http.server.framing = False, framing
    faults = iter(["short", 503, "reset"])
    http.server.fault = lambda request: next(faults, None)
    assert list(TFRecordDataset(http.put("a", CONTENT))) == RECORDS
    assert len(http.server.requests) == 4


def test_a_lasting_failure_is_never_the_end(http):
    http.server.honours_ranges, http.server.fault = False, lambda request: "short"
    lines, error = until_error(TextLineDataset(http.put("a", b"1\n2\n3\n4\n")).ignore_errors())
    assert lines in ([b"1", b"2"], []) and isinstance(error, UnavailableError)
    assert http.url("a") in str(error) and len(http.server.requests) <= 10


def test_a_body_without_a_length_is_refused(http):
    http.server.framing = "close"
    with pytest.raises(UnavailableError, match="gives no length"):
        list(TextLineDataset(http.put("a", b"1\n")))


@pytest.mark.parametrize(("status", "kind"), [(404, NotFoundError), (403, PermissionDeniedError)])
def test_a_refusal_fails_at_once(http, faulty, status, kind):
    http.server.fault = lambda request: status
    with pytest.raises(kind, match="://.*/a: "):
        list(faulty(CONTENT))
    assert len(http.server.requests) == 1


def test_a_refused_listing_is_no_empty_one(http):
    pytest.importorskip("s3fs")
    http.server.fault = lambda request: 403
    options = {"anon": True, "endpoint_url": http.root}
    for url, given in (http.url("d/*"), None), ("s3://bucket/d/*", options):
        with pytest.raises(PermissionDeniedError):
            list(Dataset.list_files(url, storage_options=given))


def test_gzip_content_encoding(http, faulty):
    http.server.extra_headers = {"Content-Encoding": "gzip"}
    assert list(faulty(PACKED)) == RECORDS
    with pytest.raises(UnavailableError, match="encoding on top"):
        list(faulty(gzip.compress(PACKED, 1)))
    for encoding in "br", "gzip, br":
        http.server.extra_headers = {"Content-Encoding": encoding}
        with pytest.raises(UnavailableError, match=f"encoding '{encoding}'"):
            list(faulty(PACKED))


def test_encoded_bytes_are_never_taken_for_records(http):
    http.server.extra_headers = {"Content-Encoding": "gzip"}
    url = http.put("a", gzip.compress(b"ab"))
    assert list(FixedLengthRecordDataset(url, 1)) == [b"a", b"b"]
    with pytest.raises(DataLossError, match="GZIP-compressed"):
        list(FixedLengthRecordDataset(url, 1, compression_type="NONE"))


def test_replaced_during_a_read(store, short_window):
    iterator = iter(TFRecordDataset(store.put("a", CONTENT), storage_options=store.options))
    next(iterator)
    store.put("a", framed(RECORDS[::-1]))
    records, error = until_error(iterator)
    assert records == RECORDS[1 : len(records) + 1]
    assert isinstance(error, FailedPreconditionError) and store.url("a") in str(error)


def test_replaced_between_saving_and_restoring(store):
    shards(store, 3)
    dataset = TextLineDataset(store.url("*"), storage_options=store.options).batch(1)
    iterator = iter(dataset)
    next(iterator)
    state = iterator.get_state()
    iterator.set_state(state)
    assert len(list(iterator)) == 5
    store.put("part-000", b"7\n8\n")
    iterator.set_state(state)
    with pytest.raises(FailedPreconditionError, match="part-000 has changed"):
        next(iterator)


def overlapping(http, wanted, is_counted):
    """An event that is set once the server holds `wanted` of the counted requests at one time."""
    reached, waiting, lock = threading.Event(), set(), threading.Lock()

    def hold(request):
        if is_counted(request):
            with lock:
                waiting.add(request[:4])
                if len(waiting) >= wanted:
                    reached.set()
            reached.wait(2)
            waiting.discard(request[:4])

    http.server.fault = hold
    return reached


def test_ranges_of_one_file_overlap(http):
    reached = overlapping(http, 4, lambda request: request.start)
    assert list(TFRecordDataset(http.put("a", CONTENT * 2))) == RECORDS * 2
    assert reached.is_set()


@pytest.mark.parametrize(
    "read",
    [
        lambda pattern, names: TextLineDataset(pattern),
        lambda pattern, names: TextLineDataset(names),
        lambda pattern, names: TextLineDataset(names).take(79),
        lambda pattern, names: names.interleave(TextLineDataset),
        lambda pattern, names: names.interleave(lambda name: TextLineDataset(name).batch(2), 2),
    ],
)
def test_files_open_early_and_cost_one_request_each(http, read):
    shards(http, 40)
    reached = overlapping(http, 8, lambda request: request.name > "part-015")
    list(read(http.url("part-*"), Dataset.list_files(http.url("part-*"), shuffle=False)))
    assert reached.is_set()
    assert len(http.server.requests) == 41


def test_opening_early_runs_no_user_code_and_raises_nothing(http):
    urls, calls = [*shards(http, 3), http.url("absent"), http.url("part-000")], []

    def read(name):
        calls.append(name)
        return TextLineDataset(name)

    assert len(list(Dataset.from_tensor_slices(urls).interleave(read, 1).take(5))) == 5
    assert len(calls) == 3
    calls.clear()
    names = Dataset.from_tensor_slices(urls).map(lambda name: calls.append(name) or name)
    assert len(list(names.interleave(TextLineDataset, 1).take(5))) == 5
    assert len(calls) == 3


def test_urls_that_are_only_data_are_not_fetched(http):
    urls = shards(http, 4)
    assert len(list(Dataset.from_tensor_slices(urls).interleave(Dataset.from_tensors))) == 4
    assert http.server.requests == []


def test_downloads_share_one_budget(http, monkeypatch):
    monkeypatch.setattr(budget.Budget.__init__, "__defaults__", (14 << 20,))
    url = http.put("a", CONTENT * 4)
    for index in range(12):
        os.link(http.server.folder / "a", http.server.folder / f"a{index}")
    peaks, reserve = [], budget.Budget.reserve

    def recording(self, *arguments, **options):
        granted = reserve(self, *arguments, **options)
        peaks.append(self._downloading)
        return granted

    monkeypatch.setattr(budget.Budget, "reserve", recording)
    with iter(Dataset.list_files(url + "*").interleave(TFRecordDataset, 8)) as iterator:
        collections.deque(itertools.islice(iterator, 2000), 0)
    assert 5 << 20 < max(peaks) <= 14 << 20
    assert iterator._transfers.budget._downloading == 0


def test_closing_ends_a_stalled_read(http):
    before = {thread for thread in threading.enumerate() if thread.name == "ingest"}
    http.server.fault = lambda request: "stall" if request.start > 3_000_000 else None
    dataset = TFRecordDataset(http.put("a", CONTENT * 2))
    with iterate(dataset, Settings(block_bytes=2 << 20)) as iterator:  # the third block stalls
        assert list(itertools.islice(iterator, 220)) == RECORDS[:220]
    wait_for(lambda: {it for it in threading.enumerate() if it.name == "ingest"} <= before)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_dataset_and_an_iterator_outlive_a_fork(store):
    dataset = TFRecordDataset(store.put("a", CONTENT), storage_options=store.options)
    iterator = iter(dataset)
    next(iterator)

    def child():
        os._exit(not (list(dataset) == RECORDS and list(iterator) == RECORDS[1:]))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
    assert list(iterator) == RECORDS[1:]


def signed(url, secret=SECRET):
    return url.replace("://", f"://user:{secret}@") + f"?X-Amz-Signature={secret}"


@pytest.mark.parametrize("fault", [401, 404, 500, "short", None])
@pytest.mark.parametrize("form", ["{}", "simplecache::{}", "zip://a::{}"])
def test_no_credential_is_shown(http, caplog, fault, form):
    caplog.set_level(logging.DEBUG)
    http.put("a", b"not records")
    http.server.fault, http.server.honours_ranges = lambda request: fault, False
    for name in "a", "[a]":
        url = form.format(signed(http.url(name)))
        for dataset in (
            TFRecordDataset(url),
            Dataset.list_files(url).interleave(TFRecordDataset),
            TFRecordDataset(Dataset.from_tensors(url)),
        ):
            error = until_error(dataset)[1]
            assert http.root.removeprefix("http://") in str(error)
            shown = [repr(dataset), dataset.explain(), *traceback.format_exception(error)]
            while error:
                shown.append(repr(error))
                error = error.__cause__ or error.__context__
            assert SECRET not in "".join([*shown, caplog.text])


@pytest.mark.parametrize(
    "build",
    [
        lambda urls: TextLineDataset(urls, num_parallel_reads=2),
        lambda urls: TextLineDataset(urls[0].replace("part-000", "*"), num_parallel_reads=2),
        lambda urls: Dataset.list_files(urls, seed=1).repeat(2).interleave(TextLineDataset, 2),
        lambda urls: (
            Dataset.from_tensor_slices((urls, urls))
            .map(lambda name, _: (name.decode(), 1))
            .shuffle(3, seed=1)
            .interleave(lambda name, _: TextLineDataset(name), 2)
        ),
    ],
)
def test_a_state_holds_no_signature_and_outlives_one(http, build):
    urls = shards(http, 5)
    iterator = iter(build([signed(url) for url in urls]))
    states = [(element, iterator.get_state()) for element in iterator]
    http.server.fault = lambda request: 403 if SECRET in request.query else None
    for done, (_, state) in enumerate(states, 1):
        assert SECRET.encode() not in state
        resumed = iter(build([signed(url, "renewed") for url in urls]))
        resumed.set_state(state)
        assert list(resumed) == [element for element, _ in states[done:]]


def test_signatures_that_a_function_makes(http):
    names = Dataset.from_tensor_slices(shards(http, 3))
    inside = iter(names.interleave(lambda name: TextLineDataset(signed(name.decode())), 2))
    assert all(SECRET.encode() not in inside.get_state() for _ in inside)
    before = iter(names.map(lambda name: signed(name.decode())).interleave(TextLineDataset, 2))
    with pytest.raises(FailedPreconditionError, match="sign each name inside"):
        for _ in before:
            assert SECRET.encode() not in before.get_state()


def test_urls_that_are_data_are_saved_as_they_are(http):
    links = [b"https://example.invalid/search?q=%d" % index for index in range(9)]
    url = signed(http.put("links", b"\n".join(links)))
    shuffled = list(Dataset.from_tensor_slices(links).shuffle(4, seed=0))
    check_contract(lambda: TextLineDataset(url).shuffle(4, seed=0), shuffled)


def test_a_signature_is_sent_as_it_is_spelled(http, monkeypatch):
    query = "role=arn:aws:iam::1&sig=a%2Fb%7E%3A"
    send_head, location = http_server._Handler._send_head, {"Location": f"/a?{query}"}
    monkeypatch.setattr(
        http_server._Handler,
        "_send_head",
        lambda self, status, headers: send_head(self, status, headers | location),
    )
    http.server.fault = lambda request: 302 if request.name == "moved" else None
    for url in http.put("a", b"1") + f"?{query}", http.url("moved"):
        assert list(TextLineDataset(url)) == [b"1"]
        assert http.server.requests[-1].query == query


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"s3://key:{SECRET}/more@bucket/a", "s3://***@bucket/a"),
        (f"http://127.0.0.1/a?role=arn:aws:iam::1&sig={SECRET}", "http://127.0.0.1/a"),
        ("http://127.0.0.1:80/train@8", "http://127.0.0.1:80/train@8"),
    ],
)
def test_how_a_url_is_shown(url, shown):
    assert repr(shown) in TextLineDataset(url).explain()


def test_a_query_that_names_the_file(http):
    url = http.put("get", b"1\n2\n")
    iterator = iter(TextLineDataset([url + "?id=1", url + "?id=2"]))
    next(iterator)
    other = iter(TextLineDataset([url + "?id=3", url + "?id=4"]))
    with pytest.raises(FailedPreconditionError, match="different pipeline"):
        other.set_state(iterator.get_state())
