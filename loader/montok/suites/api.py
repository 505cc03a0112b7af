"""`load`, `load_transformers`, `locate`, `fetch` and `available`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.formats.tokenizer_json import TokenizerFile, parse_tokenizer
from montok.formats.transformers_folder import (
    DEFAULT_MAX_LENGTH,
    JSON_FILE,
    SENTENCEPIECE_FILE,
    default_companions,
    default_config,
)
from montok.runtime.extras import needs_extra
from montok.runtime.files import check_writable, output_folder
from montok.suites.catalog import Query, entries, resolve, warn_if_retired
from montok.suites.folders import refuse_other_tokenizer, write_tokenizer
from montok.suites.stores import Repo, Store, with_store
from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language
from montok_manifests.names import Family, Name, parse_name, parse_type
from montok_manifests.tokenizer_types import TYPES

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


def load(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    size: str | None = None,
    scaling: str | None = None,
    transition: float | None = None,
    target_tokens: int | str | Name | None = None,
    derive: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
) -> Tokenizer:
    """Load a tokenizer by its fields or by its whole name, after checking its hash.

    >>> load("bpe", "afr_latn", 32768, repo="suite")
    >>> load("bpe_afr_latn_32768_300mb_unscaled", repo="suite")

    `repo` is a folder or a dataset on the Hub, where `revision` names a branch, tag or commit.
    `size` defaults to `300mb`, or else the only one there is, and `scaling` to `unscaled`.
    With `derive`, a BPE size that the suite lacks is cut from the next larger one.
    `target_tokens`, in place of `vocab`, asks for the optimal size that was built for that count.
    """
    query = query_of(type, lang, vocab, size, scaling, transition, target_tokens, derive)
    content = with_store(repo, revision, lambda store: read_tokenizer(store, query))
    return parse_tokenizer(content, str(query))


def query_of(
    type: str | Name,
    lang: str | None,
    vocab: int | None,
    size: str | None = None,
    scaling: str | None = None,
    transition: float | None = None,
    target_tokens: int | str | Name | None = None,
    derive: bool = False,
) -> Query:
    fields = (lang, vocab, size, scaling, transition, target_tokens)
    if lang is not None and (vocab is None) != (target_tokens is None):
        family = Family(str(type), lang, size or None, scaling or "unscaled", transition)
    elif type in TYPES or any(field is not None for field in fields):
        raise InputError(
            'Give a type, a language and a vocabulary size, as in ("bpe", "afr_latn", 32768), '
            "or target_tokens in place of the size, "
            'or a whole name alone, as in "bpe_afr_latn_32768_300mb_unscaled".'
        )
    else:
        name = parse_name(str(type))
        family, vocab = name.family, name.vocab
    return Query(family, vocab, target_tokens, derive)


def read_tokenizer(store: Store, query: Query) -> bytes:
    """The `tokenizer.json` that a query asks for."""
    entry = resolve(store, query)
    content = store.read(entry.files[0])
    warn_if_retired(store, entry)
    if query.vocab is None or query.vocab == entry.name.vocab:
        return content
    return TokenizerFile(content).cut(query.vocab).content


def load_transformers(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
    repo: Repo | None = None,
    revision: str | None = None,
    **options: Any,
) -> "PreTrainedTokenizerFast":
    """`load`, with its `options`, as a transformers tokenizer with its roles and chat template."""
    with needs_extra("models"):
        from transformers import PreTrainedTokenizerFast

    query = query_of(type, lang, vocab, **options)
    content, entry = with_store(
        repo, revision, lambda store: (read_tokenizer(store, query), resolve(store, query))
    )
    tokenizer = parse_tokenizer(content, str(query))
    config = default_config(tokenizer, max_length, entry.settings)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **config)


def locate(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    repo: Repo | None = None,
    revision: str | None = None,
    **options: Any,
) -> Path:
    """The `tokenizer.json` that `load` would open, after checking its hash. Do not write to it."""
    query = query_of(type, lang, vocab, **options)

    def place(store: Store) -> Path:
        entry = resolve(store, query)
        if query.vocab not in (None, entry.name.vocab):
            raise InputError(f"{query} would be derived, and has no file. `fetch` writes one.")
        warn_if_retired(store, entry)
        return store.locate(entry.files[0])

    return with_store(repo, revision, place)


def fetch(
    name: str | Name,
    out: str | Path,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
    derive: bool = False,
    overwrite: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
) -> Path:
    """Write a folder that `AutoTokenizer.from_pretrained` opens, and return it."""
    query = Query.of(parse_name(str(name)), derive)
    check_writable(folder := output_folder(out))
    files = with_store(repo, revision, lambda store: pretrained_files(store, query, max_length))
    if not overwrite:
        refuse_other_tokenizer(folder, files)
    write_tokenizer(folder, files)
    return folder


def pretrained_files(store: Store, query: Query, max_length: int) -> dict[str, bytes]:
    """What `AutoTokenizer.from_pretrained` needs, and a SentencePiece type's `.model`."""
    content, entry = read_tokenizer(store, query), resolve(store, query)
    tokenizer = parse_tokenizer(content, str(query))
    files = {JSON_FILE: content, **default_companions(tokenizer, max_length, entry.settings)}
    for file in entry.files:
        if file.path.endswith(".model"):
            files[SENTENCEPIECE_FILE] = store.read(file)
    return files


def available(
    type: str | None = None,
    lang: str | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
) -> list[Name]:
    """The names in a suite. `load` takes each as it is, and `str` writes it out."""
    wanted = type and parse_type(type), lang and parse_language(lang)
    found = with_store(repo, revision, lambda store: entries(store, *wanted))
    return [entry.name for entry in found]
