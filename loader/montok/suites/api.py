"""`load`, `load_transformers`, `fetch` and `available`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.formats.tokenizer_json import cut, format_tokenizer, parse_tokenizer
from montok.formats.transformers_folder import DEFAULT_MAX_LENGTH, roles_of
from montok.runtime.extras import needs_extra
from montok.runtime.files import output_folder, read_if_present, write_together
from montok.suites.catalog import Request, entries, resolve, resolve_target
from montok.suites.stores import Repo, Store, with_store
from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language
from montok_manifests.names import DEFAULT_SIZE, Name, parse_name, parse_target, parse_type
from montok_manifests.tokenizer_types import TYPES

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


_SENTENCEPIECE_FILE = "tokenizer.model"
# Left by an earlier tokenizer, these would add its special tokens to ours, or be taken for ours.
OVERRIDING_FILES = ("special_tokens_map.json", "added_tokens.json", _SENTENCEPIECE_FILE)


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
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **_config(tokenizer, max_length))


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
    folder, stale = output_folder(out), [path for path in OVERRIDING_FILES if path not in files]
    for path in (*files, *stale):
        if not overwrite and read_if_present(folder / path) not in (None, files.get(path)):
            raise InputError(
                f"{folder / path} belongs to another tokenizer. "
                "Choose another --out, or pass --overwrite."
            )
    write_together(folder, files, remove=stale)
    return folder


def pretrained_files(store: Store, request: Request, max_length: int) -> dict[str, bytes]:
    """What `AutoTokenizer.from_pretrained` needs, and a SentencePiece type's `.model`."""
    content = read_tokenizer(store, request)
    config = _config(parse_tokenizer(content, str(request.name)), max_length)
    # Any more specific class makes transformers 5 rebuild the tokenizer and ignore its split.
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    files = {
        "tokenizer.json": content,
        "tokenizer_config.json": (json.dumps(config, indent=2) + "\n").encode(),
    }
    for file in resolve(store, request).files:
        if file.path.endswith(".model"):
            files[_SENTENCEPIECE_FILE] = store.read(file)
    return files


def _config(tokenizer: Tokenizer, max_length: int) -> dict[str, Any]:
    if max_length < 1:
        raise InputError(f"{max_length} is not a maximum length. Give a positive number of tokens.")
    return {
        **roles_of(tokenizer),
        "model_max_length": max_length,
        "clean_up_tokenization_spaces": False,
        # transformers 4 would add token_type_ids, which `generate` refuses or misreads.
        "model_input_names": ["input_ids", "attention_mask"],
    }


def available(
    type: str | None = None,
    lang: str | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
) -> list[Name]:
    """The names in a suite. `load` takes each as it is, and `str` spells it."""
    wanted = type and parse_type(type), lang and parse_language(lang)
    found = with_store(repo, revision, lambda store: entries(store, *wanted))
    return [entry.name for entry in found]
