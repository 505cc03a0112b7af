"""From the addresses that a user gives to the files and datasets behind them."""

import glob
import io
import logging
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from montok.corpus import readers
from montok.corpus.spec import Corpus, Rows
from montok.corpus.tables import text_of
from montok.hub.repo import MAIN, PREFIX, HubAddress, HubRepo
from montok.runtime.extras import needs_extra
from montok_manifests.errors import (
    AccessError,
    InputError,
    MontokError,
    NotFoundError,
    OfflineError,
)

_log = logging.getLogger(__name__)

_DATASET = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^/]+))?/?")


@dataclass(frozen=True)
class Source:
    identity: str
    """The same for two ways to name one file."""
    name: str
    """For messages."""
    public_name: str
    """For manifests: never a local path."""
    row_word: str
    rows: Callable[[], Rows]

    def place(self, number: int) -> str:
        return f"{self.name}, {self.row_word} {number}"


def find_sources(corpus: Corpus) -> list[Source]:
    """Resolve every address now, so that a mistyped last one does not fail an hour in."""
    sources: dict[str, Source] = {}
    for address in corpus.addresses:
        for source in _resolve(address, corpus):
            sources.setdefault(source.identity, source)  # A file named twice is read once.
    return list(sources.values())


def files_in(folder: str) -> list[str]:
    """All that are not hidden, at any depth, in order."""
    inside = glob.glob(f"{glob.escape(folder)}/**", recursive=True)
    return sorted(name for name in inside if not os.path.isdir(name))


def _resolve(address: str, corpus: Corpus) -> Iterator[Source]:
    on_hub = address.startswith(PREFIX)
    dataset = _DATASET.fullmatch(address.removeprefix(PREFIX))
    # Without the prefix, `data/tets` is more likely a mistyped path than a dataset.
    asks_for_dataset = (corpus.config or corpus.split) and not os.path.lexists(address)
    if dataset and (on_hub or asks_for_dataset):
        name = PREFIX + dataset[0].rstrip("/")
        rows = partial(_dataset_rows, dataset["id"], dataset["revision"], name, corpus)
        part = ", ".join(filter(None, (corpus.config, corpus.split or "train")))
        yield Source(f"{name} ({part})", name, f"{name} ({part})", "row", rows)
    elif on_hub:
        for name in _hub_files(address):
            rows = partial(_hub_rows, name, corpus)
            yield Source(name, name, address, readers.row_word(name), rows)
    else:
        path = Path(os.path.expanduser(address))
        # A name that is not UTF-8 could not be written to a manifest.
        public_name = os.fsencode(Path(os.path.abspath(path)).name).decode(errors="replace")
        for name in _local_files(path):
            rows = partial(_local_rows, name, corpus)
            yield Source(os.path.realpath(name), name, public_name, readers.row_word(name), rows)


def _local_files(path: Path) -> list[str]:
    # A file that exists is never a pattern, even when it is called x[1].txt.
    exists = os.path.lexists(path)
    matches = [str(path)] if exists else sorted(glob.glob(str(path), recursive=True))
    if not matches:
        raise InputError(
            f"{path} is not a file or a folder, and matches none. Check the path; a Hub dataset "
            f"is written {PREFIX}ORG/NAME."
        )
    files = []
    for match in matches:
        files += _corpus_files(match, files_in(match)) if Path(match).is_dir() else [match]
    return files or _no_files(str(path))


def _hub_files(address: str) -> list[str]:
    from huggingface_hub import HfFileSystem

    with _hub_errors(address):
        hub = HfFileSystem(skip_instance_cache=True)
        if hub.isfile(address):
            return [address]
        if glob.has_magic(address):
            found = [path for path in hub.glob(address) if hub.isfile(path)]
        else:
            hub.info(address)  # Says why, if it is not there.
            found = _corpus_files(address, list(hub.find(address)))
    visible = (path for path in sorted(found) if "/." not in path)
    return [f"hf://{path}" for path in visible] or _no_files(address)


def _corpus_files(folder: str, names: list[str]) -> list[str]:
    if others := [name for name in names if not readers.is_corpus_file(name)]:
        _log.warning("Files left out of %s: %d, such as %s.", folder, len(others), min(others))
    return sorted(filter(readers.is_corpus_file, names))


def _no_files(address: str) -> NoReturn:
    raise InputError(
        f"{address} holds no {', '.join(readers.SUFFIXES)} file. To read other files as text, "
        "name them or give a pattern, such as 'folder/*'."
    )


def _local_rows(name: str, corpus: Corpus) -> Rows:
    with _file_errors(name, corpus), io.BufferedReader(io.FileIO(name), 1 << 20) as stream:
        readers.check_start(name, stream.peek())
        yield from readers.read_rows(stream, name, corpus)


@contextmanager
def _file_errors(name: str, corpus: Corpus) -> Iterator[None]:
    try:
        yield
    except MontokError:
        raise
    except UnicodeError:
        raise readers.undecodable(name, corpus) from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}. Check the file.") from None
        raise InputError(
            f"Cannot read {name}: {str(error).rstrip('.')}. The file is cut short, damaged, or not "
            "what its name says. Fetch it again, or correct its suffix."
        ) from None


def _hub_rows(name: str, corpus: Corpus) -> Rows:
    from huggingface_hub import HfFileSystem

    from montok.hub.retries import explaining

    # The stream asks for one range of bytes after another, so little more is fetched than is read.
    with (
        _hub_errors(name),
        HfFileSystem(skip_instance_cache=True).open(name, "rb") as stream,
        _file_errors(name, corpus),
        explaining(HubAddress(name)),  # A failed request is an OSError, like a damaged file.
    ):
        yield from readers.read_rows(stream, name, corpus)


def _dataset_rows(id: str, revision: str | None, name: str, corpus: Corpus) -> Rows:
    with needs_extra("train"):
        import datasets
    from montok.hub.client import check_access

    with _hub_errors(name):
        split = corpus.split or "train"
        try:
            records = datasets.load_dataset(
                id, corpus.config, split=split, revision=revision, streaming=True
            )
        except OSError:  # datasets has dropped the Hub's own answer by now, so ask for it again.
            check_access(HubRepo(id), revision or MAIN)
            raise
        for number, record in enumerate(records, 1):
            yield number, text_of(record, corpus.text_field, f"{name}, row {number}")


class _CorpusNotFound(InputError, NotFoundError):
    """Not found, as a suite or a model would be, and bad input, as a mistyped local corpus is."""


class _CorpusForbidden(_CorpusNotFound, AccessError):
    pass


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    """Those of `hub.retries`. What the Hub has not caused is a fault of the address or the data."""
    from montok.hub.retries import explaining

    try:
        with explaining(HubAddress(name)):
            yield
    except NotFoundError as error:
        kind = _CorpusForbidden if isinstance(error, AccessError) else _CorpusNotFound
        raise kind(str(error) if name in str(error) else f"Cannot read {name}. {error}") from None
    except MontokError:
        raise
    except Exception as error:  # The clients' errors share no base class, and vary by version.
        cause = f"Cannot read {name}: {str(error).strip().rstrip('.')}."
        if isinstance(error, ConnectionError):
            raise OfflineError(f"{cause} Check the connection, and run again.") from None
        bad_input = _CorpusNotFound if isinstance(error, FileNotFoundError) else InputError
        raise bad_input(f"{cause} Check the address, --config and --split.") from None
