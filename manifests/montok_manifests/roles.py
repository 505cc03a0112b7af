"""Which special token begins a text, which ends it, and which pads it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

ROLE_KEYS = ("bos_token", "eos_token", "pad_token")
"""The roles that settings may state, under the names that transformers gives them."""
CONFIG_KEYS = (*ROLE_KEYS, "chat_template")
"""The settings that `tokenizer.json` has no place for, so that its hash does not cover them."""

# How each role is usually written, in lower case and with letters only.
_USUAL_NAMES = {
    "bos_token": ("bos", "s", "beginoftext", "startoftext", "cls"),
    "eos_token": ("eos", "/s", "endoftext", "imend", "sep"),
    "pad_token": ("pad", "padding"),
    "unk_token": ("unk", "unknown"),
    "mask_token": ("mask",),
}


def roles_among(
    special: Sequence[str], settings: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """A role that `settings` do not state goes by name.

    EOS defaults to the first token without a role; BOS and padding to EOS.
    """
    stated = {key: settings[key] for key in ROLE_KEYS if settings and settings.get(key) in special}
    named: dict[str, str] = {}
    for token in special:
        for role, names in _USUAL_NAMES.items():
            if re.sub("[^a-z/]", "", token.lower()) in names:
                named.setdefault(role, token)
    if not special:
        return {}
    taken = {*named.values(), *stated.values()}
    spare = [token for token in special if token not in taken]
    eos = named.get("eos_token") or stated.get("eos_token") or (spare or special)[0]
    return dict.fromkeys(ROLE_KEYS, eos) | named | stated
