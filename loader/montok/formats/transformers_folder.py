"""The files beside a `tokenizer.json` that transformers reads."""

import re
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

if TYPE_CHECKING:
    pass
if TYPE_CHECKING:
    pass


DEFAULT_MAX_LENGTH = 1024

# How each role is usually spelled, in lower case and with letters only.
_ROLES = {
    "bos": ("bos", "s", "beginoftext", "startoftext", "cls"),
    "eos": ("eos", "/s", "endoftext", "imend", "sep"),
    "pad": ("pad", "padding"),
    "unk": ("unk", "unknown"),
    "mask": ("mask",),
}

TEMPLATE_FILES = ("chat_template.json", "chat_template.jinja", "additional_chat_templates/*.jinja")
COMPANION_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    *TEMPLATE_FILES,
)
"""What transformers reads beside a tokenizer's own file, as names and patterns."""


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
