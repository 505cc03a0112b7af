"""Tokenizers as transformers wants them: in memory, or as a folder."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.catalog import Request, resolve, with_store
from montok.extras import needs_extra
from montok.files import output_folder, read_if_present, write_together
from montok.loading import load, parse_tokenizer, read_tokenizer
from montok.store import Repo, Store
from montok_manifests.errors import InputError
from montok_manifests.names import Name, parse_name

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

DEFAULT_MAX_LENGTH = 1024

_SENTENCEPIECE_FILE = "tokenizer.model"
# Left by an earlier tokenizer, these would add its special tokens to ours, or be taken for ours.
OVERRIDING_FILES = ("special_tokens_map.json", "added_tokens.json", _SENTENCEPIECE_FILE)

# How each role is usually spelled, in lower case and with letters only.
_ROLES = {
    "bos": ("bos", "s", "beginoftext", "startoftext", "cls"),
    "eos": ("eos", "/s", "endoftext", "imend", "sep"),
    "pad": ("pad", "padding"),
    "unk": ("unk", "unknown"),
    "mask": ("mask",),
}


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


def roles_of(tokenizer: Tokenizer) -> dict[str, str]:
    """Roles go by spelling. EOS defaults to the first token without one; BOS and padding to EOS."""
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    special = [token.content for _, token in added if token.special]
    roles: dict[str, str] = {}
    for token in special:
        for role, spellings in _ROLES.items():
            if re.sub("[^a-z/]", "", token.lower()) in spellings:
                roles.setdefault(role, token)
    if special:
        spare = [token for token in special if token not in roles.values()]
        eos = roles.get("eos") or (spare or special)[0]
        roles = dict.fromkeys(("bos", "eos", "pad"), eos) | roles
    return {f"{role}_token": token for role, token in roles.items()}
