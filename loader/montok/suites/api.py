"""`load`, `load_transformers`, `fetch` and `available`."""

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
from montok.runtime.files import output_folder
from montok.suites.catalog import Request, entries, resolve, resolve_target
from montok.suites.folders import refuse_other_tokenizer, write_tokenizer
from montok.suites.stores import Repo, Store, with_store
from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language
from montok_manifests.names import DEFAULT_SIZE, Name, parse_name, parse_target, parse_type
from montok_manifests.tokenizer_types import TYPES

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


# Left by an earlier tokenizer, these would add its special tokens to ours, or be taken for ours.
OVERRIDING_FILES = ("special_tokens_map.json", "added_tokens.json", SENTENCEPIECE_FILE)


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
    fields = (lang, vocab, size, scaling, transition, target_tokens)
    if lang is not None and (vocab is None) != (target_tokens is None):
        family = size or DEFAULT_SIZE, scaling or "unscaled", transition
        name = Name(str(type), lang, 1 if vocab is None else vocab, *family)
        request = Request(name, any_size=not size, derive=derive)
    elif type in TYPES or any(field is not None for field in fields):
        raise InputError(
            'Give a type, a language and a vocabulary size, as in ("bpe", "afr_latn", 32768), '
            "or target_tokens in place of the size, "
            'or a whole name alone, as in "bpe_afr_latn_32768_300mb_unscaled".'
        )
    else:
        request = Request(parse_name(str(type)), derive=derive)
    target = None if target_tokens is None else parse_target(target_tokens)

    def from_store(store: Store) -> Tokenizer:
        sized = request if target is None else Request(resolve_target(store, request, target))
        return parse_tokenizer(read_tokenizer(store, sized), str(sized.name))

    return with_store(repo, revision, from_store)


def read_tokenizer(store: Store, request: Request) -> bytes:
    """The `tokenizer.json` that a request asks for."""
    entry = resolve(store, request)
    content = store.read(entry.files[0])
    if entry.name.vocab == request.name.vocab:
        return content
    return TokenizerFile(content).cut(request.name.vocab).content


def load_transformers(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
    **options: Any,
) -> "PreTrainedTokenizerFast":
    """`load`, with its `options`, as a transformers tokenizer that has BOS, EOS and padding."""
    with needs_extra("models"):
        from transformers import PreTrainedTokenizerFast

    tokenizer = load(type, lang, vocab, **options)
    config = default_config(tokenizer, max_length)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **config)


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
    request = Request(parse_name(str(name)), derive=derive)
    files = with_store(repo, revision, lambda store: pretrained_files(store, request, max_length))
    folder = output_folder(out)
    if not overwrite:
        refuse_other_tokenizer(folder, files)
    write_tokenizer(folder, files)
    return folder


def pretrained_files(store: Store, request: Request, max_length: int) -> dict[str, bytes]:
    """What `AutoTokenizer.from_pretrained` needs, and a SentencePiece type's `.model`."""
    content = read_tokenizer(store, request)
    tokenizer = parse_tokenizer(content, str(request.name))
    files = {JSON_FILE: content, **default_companions(tokenizer, max_length)}
    for file in resolve(store, request).files:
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
