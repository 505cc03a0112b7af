"""Tokenizers as transformers wants them: in memory, or as a folder."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.extras import needs_extra
from montok.files import read_if_present, write_together
from montok.loading import load, make_request, parse_tokenizer, read_tokenizer
from montok.store import Repo, open_store
from montok_manifests.errors import InputError
from montok_manifests.names import Name

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

DEFAULT_MAX_LENGTH = 1024

# How each role is usually spelled, in lower case and with letters only.
_ROLES = {
    "bos": ("bos", "s", "beginoftext", "startoftext", "cls"),
    "eos": ("eos", "/s", "endoftext", "sep"),
    "pad": ("pad", "padding"),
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
    content = read_tokenizer(open_store(repo, revision), make_request(name, derive=derive))
    config = _config(parse_tokenizer(content, str(name)), max_length)
    # Any more specific class makes transformers 5 rebuild the tokenizer and ignore its split.
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    files = {
        "tokenizer.json": content,
        "tokenizer_config.json": (json.dumps(config, indent=2) + "\n").encode(),
    }
    folder = Path(out)
    for path, new in files.items():
        if not overwrite and read_if_present(folder / path) not in (None, new):
            raise InputError(
                f"{folder / path} exists and differs. Choose another --out, or pass --overwrite."
            )
    write_together(folder, files)
    return folder


def _config(tokenizer: Tokenizer, max_length: int) -> dict[str, Any]:
    if max_length < 1:
        raise InputError(f"{max_length} is not a maximum length. Give a positive number of tokens.")
    return {
        **_roles(tokenizer),
        "model_max_length": max_length,
        "clean_up_tokenization_spaces": False,
        # transformers 4 would add token_type_ids, which `generate` refuses or misreads.
        "model_input_names": ["input_ids", "attention_mask"],
    }


def _roles(tokenizer: Tokenizer) -> dict[str, str]:
    """BOS, EOS and padding, by spelling. EOS defaults to the first token, and the others to EOS."""
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    special = [token.content for _, token in added if token.special]
    if not special:
        return {}

    def spelled_as(role: str, default: str) -> str:
        return next(
            (t for t in special if re.sub("[^a-z/]", "", t.lower()) in _ROLES[role]), default
        )

    eos = spelled_as("eos", special[0])
    return {f"{role}_token": spelled_as(role, eos) for role in _ROLES}
