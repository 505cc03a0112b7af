"""From a name to a verified tokenizer."""

import json

from tokenizers import Tokenizer

from montok.bpe import cut
from montok.catalog import Request, resolve, resolve_target, with_store
from montok.store import Repo, Store
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.names import DEFAULT_SIZE, TYPES, Name, parse_name, parse_target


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


def without_word_cache(tokenizer: Tokenizer) -> Tokenizer:
    """For one of many. A BPE's cache outlives it, which over a suite would come to gigabytes."""
    if hasattr(tokenizer.model, "_resize_cache"):
        tokenizer.model._resize_cache(0)
    return tokenizer
