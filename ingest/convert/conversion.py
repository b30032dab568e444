"""A conversion from its start to its commit."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import ingest
from ingest.convert import formats
from ingest.convert.options import Options
from ingest.convert.records import RecordSink, RecordSource
from ingest.convert.running import run_here
from ingest.convert.shuffling import shuffled
from ingest.convert.sink import Sink
from ingest.convert.source import FileSource, Source
from ingest.convert.targets import FileTarget, FolderTarget, StreamTarget, Target
from ingest.convert.units import Job, plan_units
from ingest.corpus.staging import StagedShard
from ingest.engine.context import usable_cores
from ingest.engine.node import UNLIMITED
from ingest.engine.runners import Runner
from ingest.errors import AlreadyExistsError, DataLossError, InvalidArgumentError
from ingest.storage.compression import PLAIN
from ingest.storage.files import stamp
from ingest.storage.output import compression_by_name
from ingest.storage.urls import PathLike, as_url, is_local, redact

# Takes a phase's name and its amount of work, if known. Gives a function that counts work done.
Progress: TypeAlias = Callable[
    [str, int | None], contextlib.AbstractContextManager[Callable[[int], None]]
]


class Result(NamedTuple):
    rows: int
    files: list[str]


def convert(
    source: PathLike | Sequence[PathLike],
    destination: PathLike,
    *,
    runner: Runner | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Convert files, patterns or a folder, as `ingest convert` does. "-" is a standard stream.

    `options` are the fields of `Options`: the command's flags, with `source_format` and
    `destination_format` for --from and --to. What was left out or escaped is told by warnings.
    """
    asked, url = Options(**options), as_url(destination)
    given = [source] if isinstance(source, (str, bytes, os.PathLike)) else source
    if runner and "-" in (url, *given):
        raise InvalidArgumentError("work that runs elsewhere cannot use standard output or input")
    notes: dict[str, None] = {}
    with _with_standard_input(list(map(as_url, given)), asked) as names:
        result = _Conversion(url, asked, _Phases(runner, progress), notes).run(names)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


@contextlib.contextmanager
def _with_standard_input(names: list[str], options: Options) -> Iterator[list[str]]:
    if "-" not in names:
        yield names
        return
    if not options.source_format:
        raise InvalidArgumentError("name the format of standard input with --from")
    with tempfile.TemporaryDirectory(prefix="ingest-") as folder:
        with open(copy := os.path.join(folder, "stdin"), "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield [copy if name == "-" else name for name in names]


def _ignore(amount: int) -> None:
    pass


def _run_unit(shared: Any, unit: Any) -> Any:
    return unit.run(shared, _ignore)


class _Phases:
    """Carries out lists of units, each of which has `run(shared, advance)`."""

    def __init__(self, runner: Runner | None, progress: Progress | None) -> None:
        self.runner, self._progress = runner, progress

    def run(self, name: str, total: int, shared: Any, units: Sequence[Any]) -> list[Any]:
        with (
            self._progress(name, None if total == UNLIMITED else total)
            if self._progress
            else contextlib.nullcontext(_ignore) as add
        ):
            if not self.runner:
                return run_here(shared, units, add)
            results: list[Any] = []
            for done, result in enumerate(self.runner(functools.partial(_run_unit, shared), units)):
                results.append(result)
                add(total * (done + 1) // len(units) - total * done // len(units))
            return results


class _Survey(NamedTuple):
    url: str

    def run(
        self, source: FileSource, advance: Callable[[int], None]
    ) -> tuple[Any, Any, str | None]:
        version = None if source.reads_folders else stamp(self.url, source.options.storage_options)
        parts, findings = source.survey(self.url)
        advance(1)
        return parts, findings, version


class _Conversion:
    def __init__(self, url: str, options: Options, phases: _Phases, notes: dict[str, None]) -> None:
        self._url, self._phases, self._notes = url, phases, notes
        self._format = formats.output_format(url, options)
        if not options.compression and (by_name := compression_by_name(url)) != PLAIN:
            options = dataclasses.replace(options, compression=by_name)
        self._options = options

    def run(self, names: list[str]) -> Result:
        options = self._options
        if not options.resume:
            self._target().check()
        inputs = formats.find_inputs(names, options)
        self._notes.update(dict.fromkeys(inputs.notes))
        if self._may_guess(inputs):
            # Where the guess was right and the fault is another, the survey meets it again.
            with contextlib.suppress(InvalidArgumentError):
                return self._convert(formats.guessed_source(inputs.urls, options), [])
        return self._convert(*self._surveyed(inputs))

    def _is_copy(self, inputs: formats.Inputs) -> bool:
        is_same = inputs.format == self._format and inputs.format in formats.RECORD_FORMATS
        return is_same and not self._options.columns and not self._options.types

    def _may_guess(self, inputs: formats.Inputs) -> bool:
        """Whether the input is Examples, and the output needs no count and can be taken back."""
        if inputs.format != "tfrecord" or inputs.manifest or self._is_copy(inputs):
            return False
        is_direct = not self._options.shuffle and not self._phases.runner
        return is_direct and type(self._target()) is FileTarget

    def _convert(self, source: Source, versions: list[str | None]) -> Result:
        options = self._options
        sink: Sink = (RecordSink if source.schema is None else formats.load(self._format, "Sink"))(
            source, options
        )
        target = self._target(sink.compression, self._token(source, versions))
        # A commit that was cut short has put some of our own shards there.
        if not (options.resume and target.staging.sizes()):
            target.check()
            target.destination.abandon()
        folder = target.destination.directory
        is_new = is_local(folder) and not os.path.exists(folder)
        try:
            shards = self._write(source, sink, target)
            files = target.publish(shards, sink.metadata)
        except BaseException as error:
            # After an interrupt or a fault of the storage, finished shards wait for --resume.
            is_final = isinstance(error, (InvalidArgumentError, DataLossError))
            if is_final or not any(name.endswith(".json") for name in target.staging.sizes()):
                target.destination.abandon()
                if is_new:
                    target.destination.folder.remove_if_empty()
            raise
        target.destination.abandon()
        return Result(sum(staged.shard.records for staged in shards), files)

    def _target(self, compression: str = PLAIN, token: str = "") -> Target:
        url, options = self._url, self._options
        is_sharded = options.shards or options.shard_size or url.endswith("/")
        is_file_name = formats.suffix_of(url) or compression_by_name(url) != PLAIN
        if url == "-":
            return StreamTarget(url, options, compression)
        if is_file_name and not is_sharded and not formats.is_folder(url, options):
            file = FileTarget(url, options, compression)
            # The move shows that the worker wrote where this process looks.
            file.is_staged = options.check or bool(self._phases.runner)
            return file
        if is_local(url) and os.path.isfile(url):
            raise AlreadyExistsError(
                f"{url} is a file, but shards need a folder; choose another name"
            )
        if self._format in formats.RECORD_FORMATS:
            return Target(url, options, compression, token)
        target = FolderTarget(url, options, compression, token)
        target.suffix = formats.FORMATS[self._format].suffixes[0]
        return target

    def _surveyed(self, inputs: formats.Inputs) -> tuple[Source, list[str | None]]:
        kind = RecordSource if self._is_copy(inputs) else formats.load(inputs.format, "Source")
        source: FileSource = kind(inputs.urls, self._options, inputs.manifest, inputs.listed)
        found = self._phases.run(
            "Surveying", len(source.urls), source, list(map(_Survey, source.urls))
        )
        source.parts = [part for parts, _, _ in found for part in parts]
        source.settle([findings for _, findings, _ in found])
        self._notes.update(dict.fromkeys(source.notes))
        if not source.starts()[-1]:
            self._notes["the input has no rows"] = None
        elif source.schema is not None and not len(source.schema):
            raise InvalidArgumentError("the input has rows, but no columns")
        return source, [version for _, _, version in found]

    def _token(self, source: Source, versions: list[str | None]) -> str:
        """A name that only the same conversion of the same files has."""
        options = dataclasses.replace(self._options, resume=False, overwrite=False)
        files = list(map(redact, source.urls)), versions
        sizes = [(part.rows, part.size) for part in source.parts]
        facts = ingest.__version__, self._format, options, files, sizes
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]

    def _write(self, source: Source, sink: Sink, target: Target) -> list[StagedShard]:
        total = source.starts()[-1]
        if self._options.shuffle:
            run = functools.partial(self._phases.run, "Shuffling", total)
            source = shuffled(source, target.spill_folder(), run)
        units = plan_units(source, isinstance(target, FileTarget))
        job = Job(source, sink, target, max(1, usable_cores() // len(units)))
        results = self._phases.run("Writing", total, job, units)
        self._notes.update(dict.fromkeys(sorted(note for it in results for note in it.notes)))
        return [shard for result in results for shard in result.shards]
