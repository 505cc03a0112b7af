"""From the addresses that a user gives to the files and datasets behind them."""

import glob
import io
import logging
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from montok.corpus import readers, suffixes
from montok.corpus.fields import first_step
from montok.corpus.plain_text import undecodable
from montok.corpus.records import read_records
from montok.corpus.spec import Corpus, Rows
from montok.hub.repo import MAIN, PREFIX, HubAddress, HubRepo
from montok.runtime.extras import needs_extra
from montok.runtime.files import refuse_placeholder
from montok_manifests.errors import (
    AccessError,
    InputError,
    MontokError,
    NotFoundError,
    OfflineError,
)

_log = logging.getLogger(__name__)

_DAMAGE = (EOFError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
_DATASET = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^/]+))?/?")
_MEDIA = (
    "%s keeps audio or images in the same files as its text, and they may be fetched with it. "
    "To fetch less, give a --size."
)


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
    noted: set[str] = set()
    for address in corpus.addresses:
        for source in _resolve(address, corpus, noted):
            sources.setdefault(source.identity, source)  # A file named twice is read once.
    return list(sources.values())


def files_in(folder: str) -> list[str]:
    """All that are not hidden, at any depth, in order."""
    inside = glob.glob(f"{glob.escape(folder)}/**", recursive=True)
    return sorted(name for name in inside if not os.path.isdir(name))


def _resolve(address: str, corpus: Corpus, noted: set[str]) -> Iterator[Source]:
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
        for name in _hub_files(address, corpus):
            rows = partial(_hub_rows, name, corpus, noted)
            yield Source(name, name, address, readers.row_word(name), rows)
    else:
        path = Path(os.path.expanduser(address))
        # A name that is not UTF-8 could not be written to a manifest.
        public_name = os.fsencode(Path(os.path.abspath(path)).name).decode(errors="replace")
        for name in _local_files(path, corpus):
            rows = partial(_local_rows, name, corpus, noted)
            yield Source(os.path.realpath(name), name, public_name, readers.row_word(name), rows)


def _local_files(path: Path, corpus: Corpus) -> list[str]:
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
        is_folder = Path(match).is_dir()
        files += suffixes.chosen_in(match, files_in(match), corpus) if is_folder else [match]
    return files or _no_files(str(path))


def _hub_files(address: str, corpus: Corpus) -> list[str]:
    from huggingface_hub import HfFileSystem

    with _hub_errors(address):
        hub = HfFileSystem(skip_instance_cache=True)
        if hub.isfile(address):
            return [address]
        if glob.has_magic(address):
            found = [path for path in hub.glob(address) if hub.isfile(path)]
        else:
            hub.info(address)  # Says why, if it is not there.
            found = suffixes.chosen_in(address, list(hub.find(address)), corpus)
    visible = (path for path in sorted(found) if "/." not in path)
    return [f"hf://{path}" for path in visible] or _no_files(address)


def _no_files(address: str) -> NoReturn:
    raise InputError(
        f"{address} holds no {', '.join(suffixes.DATA)}, .md or .xlsx file, and no archive. "
        "To read source code, pass --documents files. To read other files as text, name them or "
        "give a pattern, such as 'folder/**/*'."
    )


def _local_rows(name: str, corpus: Corpus, noted: set[str]) -> Rows:
    with _file_errors(name, corpus), io.BufferedReader(io.FileIO(name), 1 << 20) as stream:
        refuse_placeholder(name, stream.peek())
        yield from readers.read_rows(stream, name, corpus, noted)


@contextmanager
def _file_errors(name: str, corpus: Corpus) -> Iterator[None]:
    try:
        yield
    except MontokError:
        raise
    except UnicodeError:
        raise undecodable(name, corpus) from None
    except (OSError, *_DAMAGE) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}. Check the file.") from None
        raise InputError(
            f"Cannot read {name}: {str(error).rstrip('.')}. The file is cut short, damaged, or not "
            "what its name says. Fetch it again, or correct its suffix."
        ) from None


def _hub_rows(name: str, corpus: Corpus, noted: set[str]) -> Rows:
    from huggingface_hub import HfFileSystem

    from montok.hub.retries import explaining

    # The stream asks for one range of bytes after another, so little more is fetched than is read.
    # Reading ahead in Parquet would run on into other columns, such as audio.
    cache = "none" if name.lower().endswith(".parquet") else "readahead"
    with (
        _hub_errors(name),
        HfFileSystem(skip_instance_cache=True).open(name, "rb", cache_type=cache) as stream,
        _file_errors(name, corpus),
        explaining(HubAddress(name)),  # A failed request is an OSError, like a damaged file.
    ):
        yield from readers.read_rows(stream, name, corpus, noted)


def _dataset_rows(id: str, revision: str | None, name: str, corpus: Corpus) -> Rows:
    with needs_extra("train"):
        import datasets
    from montok.hub.client import check_access

    with _hub_errors(name):
        try:
            builder = datasets.load_dataset_builder(id, corpus.config, revision=revision)
        except OSError:  # datasets has dropped the Hub's own answer by now, so ask for it again.
            check_access(HubRepo(id), revision or MAIN)
            raise
        split = corpus.split or "train"
        if files := _files_with_text(builder, split):
            texts = (text for file in files for _, text in _hub_rows(file, corpus, set()))
            yield from enumerate(texts, 1)
            return
        records = builder.as_streaming_dataset(split)
        if records.column_names:  # Or audio beside the text would be decoded.
            media = datasets.Audio, datasets.Image, datasets.Video
            if any(isinstance(feature, media) for feature in records.features.values()):
                _log.warning(_MEDIA, name)
            column, _ = first_step(records.column_names, corpus.text_field, name)
            records = records.select_columns(column)
        yield from read_records(records, name, corpus)


def _files_with_text(builder: Any, split: str) -> list[str]:
    """Those of a split from which datasets would fetch or decode more than the text.

    They are the tables beside a folder of audio or images, or else Parquet files.
    """
    files = list((builder.config.data_files or {}).get(split, ()))
    if getattr(builder.config, "filters", None) or not all(f.startswith(PREFIX) for f in files):
        return []
    if tables := getattr(builder, "METADATA_FILENAMES", None):
        return [file for file in files if file.rpartition("/")[2] in tables]
    return files if all(file.endswith(".parquet") for file in files) else []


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
