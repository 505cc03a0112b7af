"""`load`, `load_transformers`, `locate`, `fetch` and `available`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.formats.tokenizer_json import parse_tokenizer
from montok.runtime.extras import needs_extra
from montok.runtime.files import check_writable, output_folder
from montok.suites.catalog import Query, resolve, warn_if_retired
from montok.suites.stores import Repo, Store, with_store
from montok_manifests.errors import InputError
from montok_manifests.languages import resolve_language
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import Name, parse_type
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
    """Load a tokenizer by its fields or by its name, after checking its hash.

    >>> load("bpe", "afr_latn", 32768, repo="suite")
    >>> load("bpe_afr_latn_32768", repo="suite")

    `repo` is a folder, or a dataset on the Hub at the branch, tag or commit `revision`.
    `size` is the corpus size. If it or a SuperBPE's `transition` is left out and several tokenizers
    match, the one that entered the suite first is loaded. `scaling` defaults to `unscaled`.
    With `derive`, a BPE size that the suite lacks is cut from the next larger one.
    `target_tokens`, in place of `vocab`, asks for the size that was chosen for that token count.
    """
    fields = type, lang, vocab, size, scaling, transition
    content, entry = Query(*fields, target_tokens, derive, repo, revision).read()
    return parse_tokenizer(content, str(entry.name))


def load_transformers(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    max_length: int | None = None,
    **options: Any,
) -> "PreTrainedTokenizerFast":
    """Like `load`, but return a transformers tokenizer with its special tokens and chat template.

    `max_length` is the context length of your model, if you want texts truncated to it.
    """
    with needs_extra("models"):
        from transformers import PreTrainedTokenizerFast
    from montok.formats.transformers_folder import default_config

    content, entry = Query(type, lang, vocab, **options).read()
    tokenizer = parse_tokenizer(content, str(entry.name))
    config = default_config(tokenizer, max_length, entry.settings)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **config)


def locate(
    type: str | Name, lang: str | None = None, vocab: int | None = None, **options: Any
) -> Path:
    """Return the path of the `tokenizer.json` that `load` would open. Do not write to that file."""
    query = Query(type, lang, vocab, **options)

    def place(store: Store) -> Path:
        entry = resolve(store, query)
        if query.vocab not in (None, entry.name.vocab):
            raise InputError(f"{query} would be derived, so it has no file. `fetch` writes one.")
        warn_if_retired(store, entry)
        return store.locate(entry.files[0])

    return with_store(query.repo, query.revision, place)


def fetch(
    name: str | Name,
    out: str | Path,
    *,
    max_length: int | None = None,
    derive: bool = False,
    overwrite: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
) -> Path:
    """Write a tokenizer as a folder for `AutoTokenizer.from_pretrained`. Return the folder."""
    from montok.suites.folders import pretrained_files, refuse_other_tokenizer, write_tokenizer

    query = Query(name, derive=derive)
    check_writable(folder := output_folder(out))
    files, _ = with_store(repo, revision, lambda store: pretrained_files(store, query, max_length))
    if not overwrite:
        refuse_other_tokenizer(folder, files)
    write_tokenizer(folder, files)
    return folder


def available(
    type: str | None = None,
    lang: str | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
) -> list[Name]:
    """Return the names that a suite offers. `load` takes each one, and `str` spells it out."""
    return [entry.name for entry in offered(read_manifests(lang, repo, revision), type)]


def read_manifests(lang: str | None, repo: Repo | None, revision: str | None) -> list[Manifest]:
    lang = lang and resolve_language(lang)
    return with_store(repo, revision, lambda store: store.manifests(lang))


def offered(manifests: list[Manifest], type: str | None) -> list[Entry]:
    """The entries that are not retired, of one type or of all."""
    types = [parse_type(type)] if type else TYPES
    return [
        e for manifest in manifests for e in manifest.offered.tokenizers if e.name.type in types
    ]
