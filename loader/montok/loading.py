"""From a name to a verified tokenizer."""

import json

from tokenizers import Tokenizer

from montok.bpe import cut
from montok.catalog import Request, resolve
from montok.store import FolderStore, Repo, open_store
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.names import DEFAULT_SIZE, TYPES, Name, parse_name


def load(
    type: str | Name,
    lang: str | None = None,
    vocab: int | None = None,
    *,
    size: str | None = None,
    scaling: str | None = None,
    transition: float | None = None,
    derive: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
) -> Tokenizer:
    """Load a tokenizer by its fields or by its whole name, after checking its hash.

    >>> load("bpe", "afr_latn", 32768, repo="suite")
    >>> load("bpe_afr_latn_32768_300mb_unscaled", repo="suite")

    `size` defaults to `300mb`, or else the only one there is, and `scaling` to `unscaled`.
    With `derive`, a BPE size that the suite lacks is cut from the next larger one.
    """
    if lang is not None and vocab is not None:
        name = Name(str(type), lang, vocab, size or DEFAULT_SIZE, scaling or "unscaled", transition)
        request = Request(name, any_size=not size, derive=derive)
    elif type in TYPES or any(f is not None for f in (lang, vocab, size, scaling, transition)):
        raise InputError(
            'Give a type, a language and a vocabulary size, as in ("bpe", "afr_latn", 32768), '
            'or a whole name alone, as in "bpe_afr_latn_32768_300mb_unscaled".'
        )
    else:
        request = Request(parse_name(str(type)), derive=derive)
    content = read_tokenizer(open_store(repo, revision), request)
    return parse_tokenizer(content, str(request.name))


def read_tokenizer(store: FolderStore, request: Request) -> bytes:
    """The `tokenizer.json` that answers a request."""
    entry = resolve(store, request)
    content = store.read(entry.files[0])
    if entry.name.vocab == request.name.vocab:
        return content
    return format_tokenizer(cut(json.loads(content), request.name.vocab))


def format_tokenizer(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def parse_tokenizer(content: bytes, origin: str) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(content)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise ValidationError(
            f"{origin} does not load in tokenizers: {error}. Train it again with --overwrite."
        ) from None
