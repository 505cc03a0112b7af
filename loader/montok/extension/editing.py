"""Changes to the `tokenizer.json` of a base: tokens removed, and tokens appended."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from montok.extension.base import Base
from montok.extension.continuing import Addition
from montok.text.splits import Step

IdMap = tuple[int | None, ...]


def without(base: Base, tokens: Collection[str]) -> tuple[Base, IdMap]:
    """Remove tokens with their merges, and close the gaps. Also gives each old id's new one."""
    if not tokens:
        return base, tuple(range(base.size))
    removed, free = {base.vocab[token] for token in tokens}, iter(range(base.size))
    id_map = tuple(None if id in removed else next(free) for id in range(base.size))
    document, model = base.document, base.document["model"]
    vocab = {token: id_map[id] for token, id in base.vocab.items() if id not in removed}
    merges = [
        [left, right]
        for left, right in model["merges"]
        if left in vocab and right in vocab and left + right in vocab
    ]
    changes = {
        "added_tokens": [token | {"id": id_map[token["id"]]} for token in document["added_tokens"]],
        "post_processor": _renumbered(document["post_processor"], id_map),
        "model": model | {"vocab": vocab, "merges": merges},
    }
    if padding := document.get("padding"):
        changes["padding"] = padding | {"pad_id": id_map[padding["pad_id"]]}
    return replace(base, document=document | changes), id_map


def _renumbered(processor: Step | None, id_map: IdMap) -> Step | None:
    """A post-processor holds the ids of the tokens that it inserts, apart from the vocabulary."""
    if processor is None:
        return None
    match processor:
        case {"processors": inner}:
            return processor | {"processors": [_renumbered(step, id_map) for step in inner]}
        case {"special_tokens": special}:
            renumbered = {
                name: token | {"ids": [id_map[id] for id in token["ids"]]}
                for name, token in special.items()
            }
            return processor | {"special_tokens": renumbered}
        case {"cls": [first, first_id], "sep": [last, last_id]}:
            return processor | {"cls": [first, id_map[first_id]], "sep": [last, id_map[last_id]]}
    return processor


def with_merges(base: Base, additions: Sequence[Addition]) -> dict[str, Any]:
    model = base.document["model"]
    vocab = base.vocab | {token: id for id, (token, _) in enumerate(additions, base.size)}
    merges = model["merges"] + [merge for _, merge in additions if merge]
    return base.document | {"model": model | {"vocab": vocab, "merges": merges}}
