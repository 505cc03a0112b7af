"""A vocabulary as the `tokenizer.*` keys of a GGUF file."""

from collections.abc import Mapping

from montok.formats.llama_cpp import adds_space, split_name
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile

Keys = dict[str, str | bool | int | list[str] | list[int] | list[float]]

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
_ROLES = {"bos_token": "bos", "eos_token": "eos", "pad_token": "padding", "unk_token": "unknown"}


def vocabulary_keys(file: TokenizerFile, roles: Mapping[str, int], template: str | None) -> Keys:
    """Of a BPE that llama.cpp implements. `roles` has ids, by names such as `bos_token`."""
    by_id = {id: token for token, id in file.entries()}
    tokens = [by_id.get(id, f"[PAD{id}]") for id in range(file.size)]
    before, after = file.wrapping_ids
    keys: Keys = {
        "tokens": tokens,
        "token_type": _types(file, by_id),
        "add_bos_token": bool(before),
        "add_eos_token": bool(after),
        **{f"{name}_token_id": roles[role] for role, name in _ROLES.items() if role in roles},
    }
    if file.byte_level:
        merges = [" ".join(merge) for merge in file.merges]
        keys |= {"model": "gpt2", "pre": str(split_name(file)), "merges": merges}
    else:
        # There are no merges here: of all neighbours that make a token, the best score joins first.
        ranks = {"".join(merge): rank for rank, merge in reversed(list(enumerate(file.merges)))}
        scores = [-float(ranks.get(token, 0)) for token in tokens]
        keys |= {"model": "llama", "pre": "default", "scores": scores}
        keys["add_space_prefix"] = bool(adds_space(file))
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return keys | ({"tokenizer.chat_template": template} if template else {})


def _types(file: TokenizerFile, by_id: Mapping[int, str]) -> list[int]:
    types = dict.fromkeys(by_id, _NORMAL)
    types |= {t["id"]: _CONTROL if t["special"] else _USER_DEFINED for t in file.added_tokens}
    if not file.byte_level:
        types |= {file.vocab[piece]: _BYTE for piece in BYTE_PIECES if piece in file.vocab}
        if file.unknown_id is not None and types[file.unknown_id] == _CONTROL:
            types[file.unknown_id] = _UNKNOWN
    return [types.get(id, _UNUSED) for id in range(file.size)]
