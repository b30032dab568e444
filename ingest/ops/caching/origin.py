"""What a cache was made from, and whether the pipeline in hand is still the same."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections import Counter
from typing import Any

from ingest.engine.context import Context
from ingest.engine.describe import explain, fingerprint
from ingest.engine.node import Node
from ingest.errors import FailedPreconditionError, NotFoundError
from ingest.formats.cache_file import Contents, Origin
from ingest.ops.caching.digests import digest_text, digests_of, integers_of, is_library
from ingest.ops.files import ListFiles, ReadFile
from ingest.ops.functions import Map
from ingest.ops.selecting import Shard
from ingest.storage.files import for_each_url, stamp
from ingest.storage.listing import is_pattern
from ingest.storage.transfers import Transfers
from ingest.storage.urls import StorageOptions, is_local, redact

_MISSING = "missing"
# The name and digest of each value that a pass in this process left changed, such as a table that
# is loaded at its first use. A process that is served from caches never gets to these values.
_side_effects: set[tuple[str, str]] = set()


class FileSource(Node):
    """A node other than ReadFile that reads one file."""

    @abstractmethod
    def source_file(self, options: StorageOptions) -> str: ...


class OriginRecorder:
    """Looks at a plan before a pass, at the files that the pass opens, and at the plan again."""

    def __init__(self, plan: Node, inherited: StorageOptions) -> None:
        self._plan, self._inherited = plan, inherited
        self._digests = digests_of(plan)
        self._stamps: dict[str, str] = {}
        self._opened: list[str] = []
        self._own_nodes, self._options = set(plan.walk()), _options_of(plan, inherited)
        self._listings: dict[Any, ListFiles] = {}
        self._shards: set[tuple[int, int]] = set()

    def watch(self, node: Node, context: Context) -> None:
        """Stamp a file before it is read, so that a change during the pass shows afterwards."""
        options = getattr(node, "storage_options", None) or context.storage_options
        if (url := _file_of(node, options)) and url not in self._stamps:
            early = Transfers.of(context.shared).early_stamp(url)  # of a download under way
            self._stamps[url] = early or _stamp(url, options)
            if self._can_revisit(url, options):
                self._opened.append(url)
        elif isinstance(node, ListFiles) and node not in self._own_nodes:
            can_revisit = all(self._can_revisit(url, options) for url in node.patterns)
            if can_revisit and any(map(is_pattern, node.patterns)):
                self._listings[node.patterns, node.merged] = node
        elif isinstance(node, Shard):
            self._shards.add((node.num_shards, node.index))

    def _can_revisit(self, url: str, options: StorageOptions) -> bool:
        """No credential is stored, so a later look must do with those that the plan shows."""
        return redact(url) == url and (is_local(url) or options == self._options)

    def note_side_effects(self, *, with_data: bool = False) -> dict[str, str]:
        """Remember which values have changed since the pass began. Returns the digests now."""
        after = digests_of(self._plan, with_data=with_data)
        changed = (path for path in after if self._digests.get(path) not in (None, after[path]))
        _side_effects.update((_last_name(path), after[path]) for path in changed)
        return after

    def _captured_shards(self) -> list[Any]:
        """For a shard that a function took, each captured number that may have been its index."""
        inner = self._shards - set(map(tuple, _shards(self._plan)))
        counts = Counter(count for count, _ in inner)  # a function that takes several is no worker
        return [
            [path, count, index]
            for count, index in sorted(inner)
            if counts[count] == 1
            for path, value in integers_of(self._plan).items()
            if value == index
        ]

    def finish(self) -> Origin:
        after = self.note_side_effects(with_data=True)
        steady = {
            path: digest
            for path, digest in self._digests.items()
            if after.get(path) == digest and (_last_name(path), digest) not in _side_effects
        }
        listed = _listed_files(self._plan, self._inherited)
        return Origin(
            pipeline=explain(self._plan),
            shards=_shards(self._plan),
            digests={path: steady.get(path) for path in self._digests},
            listed_count=len(listed),
            listed_digest=_digest_files(listed, self._stamps),
            opened_files={
                url: self._stamps[url] for url in sorted(self._opened) if url not in listed
            },
            opened_patterns=sorted(
                (*key, _digest_names(node, self._options)) for key, node in self._listings.items()
            ),
            captured_shards=[shard for shard in self._captured_shards() if shard[0] in steady],
        )


def _last_name(path: str) -> str:
    return path.rpartition(".")[2]


def check_shard(name: str, origin: Origin, plan: Node) -> None:
    ours, theirs = _shards(plan), origin.shards
    if ours and theirs and [index for _, index in ours] != [index for _, index in theirs]:
        shown = [", ".join(f"shard({n}, {index})" for n, index in each) for each in (theirs, ours)]
        raise FailedPreconditionError(
            f"{name} holds the elements of {shown[0]}, but this pipeline has {shown[1]}; "
            "put the shard's index in the cache's name"
        )
    integers = integers_of(plan) if origin.captured_shards else {}
    for path, count, index in origin.captured_shards:
        if (now := integers.get(path, index)) != index and 0 <= now < count:
            raise FailedPreconditionError(
                f"{name} holds the elements of shard({count}, {index}), but {path} is now {now}; "
                "if that is the shard's index, put it in the cache's name, or else remove the file"
            )


def visible_change(contents: Contents, plan: Node) -> str | None:
    """How the operators differ from those that wrote a cache, if they do. Nothing is read."""
    if contents.lineage.plan == fingerprint(plan):
        return None
    pairs = zip(contents.origin.pipeline.splitlines(), explain(plan).splitlines(), strict=False)
    then, now = next(((a, b) for a, b in pairs if a != b), ("", ""))
    detail = f", with {then.strip()} where this one has {now.strip()}" if then else ""
    return f"it was written by a different pipeline{detail}"


def hidden_change(origin: Origin, plan: Node, inherited: StorageOptions) -> str | None:
    """How the data, functions or source files differ from a cache's, if they do."""
    for path, digest in digests_of(plan).items():
        if origin.digests.get(path) not in (None, digest):
            return f"{path} has changed"
    if origin.listed_digest != _digest_files(_listed_files(plan, inherited), {}):
        return "its source files have changed"
    options = _options_of(plan, inherited)
    for patterns, merged, digest in origin.opened_patterns:
        if _digest_names(ListFiles(patterns, merged), options) != digest:
            return f"other files now match {', '.join(patterns)}"
    for url, current in _stamps(dict.fromkeys(origin.opened_files, options)).items():
        if current != origin.opened_files[url]:
            return f"its source file {url} has changed"
    return None


def has_repeatable_order(plan: Node) -> bool:
    """Whether a plan's own seeds fix which elements it gives, and in which order."""
    return not any(
        (name == "deterministic" and value is False) or (_is_user_code(value) and not maps)
        for node in plan.walk()
        for maps in [isinstance(node, Map)]
        for name, value in node.parameters(tuning=True).items()
    )


def _is_user_code(value: Any) -> bool:
    return callable(value) and not (isinstance(value, type) and is_library(value))


def _shards(plan: Node) -> list[Any]:
    return [[node.num_shards, node.index] for node in plan.walk() if isinstance(node, Shard)]


def _options_of(plan: Node, inherited: StorageOptions) -> StorageOptions:
    given = (getattr(node, "storage_options", None) for node in plan.walk())
    return next(filter(None, given), inherited)


def _file_of(node: Node, options: StorageOptions) -> str | None:
    if isinstance(node, FileSource):
        return node.source_file(options)
    return node.url if isinstance(node, ReadFile) else None


def _listed_files(plan: Node, inherited: StorageOptions) -> dict[str, StorageOptions]:
    """The files that the plan names itself, each with the options that reach it."""
    files: dict[str, StorageOptions] = {}
    for node in plan.walk():
        options = getattr(node, "storage_options", None) or _options_of(plan, inherited)
        if isinstance(node, ListFiles):
            files.update(dict.fromkeys(_names(node, inherited), options))
        elif url := _file_of(node, options):
            files[url] = options
    return files


def _names(node: ListFiles, inherited: StorageOptions) -> list[str]:
    try:
        return list(map(os.fsdecode, node.names(inherited)))
    except NotFoundError:
        return []


def _digest_names(node: ListFiles, inherited: StorageOptions) -> str:
    return digest_text(repr(_names(node, inherited)))


def _digest_files(files: dict[str, StorageOptions], known: dict[str, str]) -> str:
    stamps = known | _stamps({url: files[url] for url in files if url not in known})
    return digest_text(repr([(redact(url), stamps[url]) for url in files]))


def _stamps(files: dict[str, StorageOptions]) -> dict[str, str]:
    found = for_each_url(lambda url: _stamp(url, files[url]), list(files))
    return dict(zip(files, found, strict=True))


def _stamp(url: str, options: StorageOptions) -> str:
    try:
        return stamp(url, options)
    except NotFoundError:
        return _MISSING
