"""From the addresses that a user gives to the files and datasets behind them."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from montok.corpus import listing, readers
from montok.corpus.plain_text import undecodable
from montok.corpus.records import first_step, read_records
from montok.corpus.spec import Corpus, Rows
from montok.hub.repo import MAIN, PREFIX, HubAddress, HubRepo
from montok.runtime.extras import needs_extra
from montok_manifests import errors
from montok_manifests.errors import InputError, MontokError

_log = logging.getLogger(__name__)

_DATASET = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^/]+))?/?")
_DAMAGED = (
    "The file is cut short, damaged, or not what its name says. Download it again, or correct its "
    "suffix."
)
_MISADDRESSED = "Check the address, --config and --split."
_MEDIA = (
    "%s keeps audio or images in the same files as its text, so they may be downloaded too. "
    "To download less, give a --size."
)

_Files = Callable[[], AbstractContextManager[list["Source"]]]


@dataclass(frozen=True)
class Source:
    """A file, or something that holds several: an archive or a Hub dataset.

    A file within a source equals that source, so a dict of sources finds the batches of its files.
    """

    identity: str = field(compare=False)
    """The same for two ways to name one file."""
    name: str = field(compare=False)
    """For messages."""
    public_name: str = field(compare=False)
    """For manifests: never a local path."""
    size: int | None = field(compare=False)
    """In bytes, as stored. None for a pipe, and for a Hub dataset and its files."""
    rows: Callable[[int], Rows] | None = field(default=None, compare=False)
    """Reads a file, after skipping the given number of rows."""
    files: _Files | None = field(default=None, compare=False)
    """In place of `rows`: opens an archive or a dataset, and gives its files."""
    _key: object = field(default_factory=object, repr=False)

    @property
    def is_remote(self) -> bool:
        return self.name.startswith(PREFIX)

    @property
    def is_pipe(self) -> bool:
        """A pipe can be read only once."""
        return self.size is None and not self.is_remote

    def place(self, number: int) -> str:
        unit = "row" if readers.format_of(self.name) in readers.BINARY else "line"
        return f"{self.name}, {unit} {number}"


def find_sources(corpus: Corpus) -> list[Source]:
    """Resolve every address now, so that a mistyped last one does not fail an hour into a run."""
    sources: dict[str, Source] = {}
    for address in corpus.addresses:
        find = _hub_files if address.startswith(PREFIX) else _local_files
        for source in _dataset(address, corpus) or find(address, corpus):
            sources.setdefault(source.identity, source)  # A file named twice is read once.
    if not any(source.is_remote and source.size is None for source in sources.values()):
        readers.refuse_unused_options([source.name for source in sources.values()], corpus)
    return list(sources.values())


def files_in_folder(address: str) -> list[str]:
    """All visible files of a folder, here or in a Hub repo. Empty for any other address."""
    if not address.startswith(PREFIX):
        folder = os.path.expanduser(address)
        return listing.files_in(folder) if os.path.isdir(folder) else []
    if glob.has_magic(address) or _DATASET.fullmatch(address.removeprefix(PREFIX)):
        return []
    with _explaining_errors(address, Corpus(address), _MISADDRESSED):
        hub = _hub()
        paths = hub.find(address) if hub.isdir(address) else []
    return [f"hf://{path}" for path in sorted(paths) if "/." not in path]


def _file(source: Source, open: Callable[[], Any], corpus: Corpus) -> Source:
    """Complete `source` with the way to read it. `open` gives its bytes."""

    def rows(name: str, open: Callable[[], Any], skip: int) -> Rows:
        with _explaining_errors(name, corpus, _DAMAGED), open() as file:
            stream = readers.unpacked(file, name)
            yield from islice(readers.read_rows(stream, name, corpus), skip, None)

    @contextmanager
    def files() -> Iterator[list[Source]]:
        list_members = listing.zip_members if suffix == ".zip" else listing.tar_members
        with _explaining_errors(name, corpus, _DAMAGED), open() as file:
            members = list(list_members(readers.unpacked(file, name)))
            chosen = listing.choose_files(name, {path: size for path, size, _ in members}, corpus)
            named = [(f"{name}/{path}", size, own) for path, size, own in members if path in chosen]
            yield [
                replace(source, name=path, size=size, rows=partial(rows, path, own))
                for path, size, own in named
            ]

    name, suffix = source.name, readers.format_of(source.name)
    if suffix in readers.ARCHIVES:
        return replace(source, files=files)
    read = partial(rows, name, open)
    return replace(source, rows=_pipe(name, read(0)) if source.is_pipe else read)


def _pipe(name: str, rows: Rows) -> Callable[[int], Rows]:
    """A pipe cannot be opened again, so each reading must go on where the last one stopped."""
    given = 0

    def go_on(skip: int) -> Rows:
        nonlocal given
        if skip != given:
            raise InputError(f"{name} is a pipe, which can be read only once. Save it to a file.")
        try:
            for row in rows:
                given += 1
                yield row
        except MontokError:
            given = -1  # Or the next reading would take the fault for the end of the text.
            raise

    return go_on


def _local_files(address: str, corpus: Corpus) -> Iterator[Source]:
    path = Path(os.path.expanduser(address))
    # A file that exists is never a pattern, even when it is called x[1].txt.
    matches = [str(path)] if os.path.lexists(path) else listing.matches_of(str(path))
    if not matches:
        raise InputError(
            f"{address} is not a file or a folder, and matches none. Check the path; a Hub "
            f"dataset is written {PREFIX}ORG/NAME."
        )
    # A name that is not UTF-8 could not be written to a manifest.
    public_name = os.fsencode(Path(os.path.abspath(path)).name).decode(errors="replace")
    for match in matches:
        names = [match]
        if os.path.isdir(match):
            inside = {Path(n).relative_to(match).as_posix(): n for n in listing.files_in(match)}
            sizes = {relative: _size(name) or 0 for relative, name in inside.items()}
            names = [inside[own] for own in sorted(listing.choose_files(match, sizes, corpus))]
        for name in names:
            source = Source(os.path.realpath(name), name, public_name, _size(name))
            yield _file(source, partial(open, name, "rb"), corpus)


def _size(name: str) -> int | None:
    return Path(name).stat().st_size if Path(name).is_file() else None


def _hub_files(address: str, corpus: Corpus) -> list[Source]:
    with _explaining_errors(address, corpus, _MISADDRESSED):
        hub = _hub()
        if hub.isfile(address):
            sizes = {address: hub.info(address)["size"]}
        elif glob.has_magic(address):
            found = hub.glob(address, detail=True)
            visible = (p for p in sorted(found) if found[p]["type"] == "file" and "/." not in p)
            sizes = {f"hf://{path}": found[path]["size"] for path in visible}
        else:
            folder, found = hub.info(address)["name"].rstrip("/"), hub.find(address, detail=True)
            inside = {path.removeprefix(f"{folder}/"): found[path]["size"] for path in found}
            chosen = sorted(listing.choose_files(address, inside, corpus))
            sizes = {f"hf://{folder}/{path}": inside[path] for path in chosen}
    if not sizes:
        raise InputError(f"{address} matches no file. Check the address.")
    return [_hub_file(Source(name, name, address, size), corpus) for name, size in sizes.items()]


def _hub_file(source: Source, corpus: Corpus) -> Source:
    """The stream asks for one range of bytes after another, so little is fetched but not read."""
    cache = "none" if source.name.lower().endswith(".parquet") else "readahead"
    return _file(source, lambda: _hub().open(source.name, "rb", cache_type=cache), corpus)


def _hub() -> Any:
    from huggingface_hub import HfFileSystem

    return HfFileSystem(skip_instance_cache=True)


def _dataset(address: str, corpus: Corpus) -> list[Source]:
    """The Hub dataset that an address names, if it names one and not files."""
    match = _DATASET.fullmatch(address.removeprefix(PREFIX))
    # Without the prefix, `data/tets` is more likely a mistyped path than a dataset.
    asks_for_dataset = (corpus.config or corpus.split) and not os.path.lexists(address)
    if not match or not (address.startswith(PREFIX) or asks_for_dataset):
        return []
    name = PREFIX + match[0].rstrip("/")
    label = f"{name} ({', '.join(filter(None, (corpus.config, corpus.split or 'train')))})"
    source = Source(label, name, label, None)
    return [replace(source, files=partial(_shards, source, match["id"], match["revision"], corpus))]


@contextmanager
def _shards(
    source: Source, id: str, revision: str | None, corpus: Corpus
) -> Iterator[list[Source]]:
    with needs_extra("train"):
        import datasets
    from montok.hub.client import check_access

    name, split = source.name, corpus.split or "train"

    def rows(index: int, skip: int) -> Rows:
        with _explaining_errors(name, corpus, _DAMAGED):
            shard = records.shard(records.num_shards, index)
            yield from islice(read_records(shard, name, corpus), skip, None)

    with _explaining_errors(name, corpus, _MISADDRESSED):
        try:
            builder = datasets.load_dataset_builder(id, corpus.config, revision=revision)
        except OSError:  # datasets has dropped the Hub's own answer by now, so ask for it again.
            check_access(HubRepo(id), revision or MAIN)
            raise
        files = _files_with_text(builder, split)
        shards = [_hub_file(replace(source, name=file), corpus) for file in files]
        if not shards:
            records = builder.as_streaming_dataset(split)
            if records.column_names:  # Select the text, or audio beside it would be decoded.
                media = datasets.Audio, datasets.Image, datasets.Video
                if any(isinstance(feature, media) for feature in records.features.values()):
                    _log.warning(_MEDIA, name)
                column, _ = first_step(records.column_names, corpus.text_field, name)
                records = records.select_columns(column)
            shards = [replace(source, rows=partial(rows, i)) for i in range(records.num_shards)]
    yield shards


def _files_with_text(builder: Any, split: str) -> list[str]:
    """The files of a split to read directly, because datasets would fetch more than the text.

    These are the tables beside a folder of audio or images, or else Parquet files.
    """
    files = list((builder.config.data_files or {}).get(split, ()))
    if getattr(builder.config, "filters", None) or not all(f.startswith(PREFIX) for f in files):
        return []
    if tables := getattr(builder, "METADATA_FILENAMES", None):
        return [file for file in files if file.rpartition("/")[2] in tables]
    return files if all(file.endswith(".parquet") for file in files) else []


class _CorpusNotFound(InputError, errors.NotFoundError):
    """Not found, as a suite or a model would be, and bad input, as a mistyped local corpus is."""


class _CorpusForbidden(_CorpusNotFound, errors.AccessError):
    pass


@contextmanager
def _explaining_errors(name: str, corpus: Corpus, advice: str) -> Iterator[None]:
    """Name the file and the fix. `advice` is for errors that come with no known cause."""
    if is_remote := name.startswith(PREFIX):
        from montok.hub.retries import explaining  # It imports the Hub's client, which is slow.
    try:
        with explaining(HubAddress(name)) if is_remote else nullcontext():
            yield
    except errors.NotFoundError as error:
        kind = _CorpusForbidden if isinstance(error, errors.AccessError) else _CorpusNotFound
        raise kind(str(error) if name in str(error) else f"Cannot read {name}. {error}") from None
    except (MontokError, MemoryError):
        raise
    except UnicodeError:
        raise undecodable(name, corpus) from None
    except Exception as error:  # The errors of the parsers and clients share no base class.
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}.") from None
        cause = f"Cannot read {name}: {str(error).strip().rstrip('.')}."
        if isinstance(error, ConnectionError):
            raise errors.OfflineError(f"{cause} Check the connection, and run again.") from None
        bad_input = _CorpusNotFound if isinstance(error, FileNotFoundError) else InputError
        raise bad_input(f"{cause} {advice}") from None
