"""`--method swap`: a donor's vocabulary, split and normaliser, with the base's special tokens."""

from montok.extension.base import bytes_in_text
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.formats.vocabulary_edits import (
    IdMap,
    inserted_ids,
    with_fixed_ids,
    with_special_tokens_of,
    with_vocabulary,
)
from montok.text.splits import Step

_MASKS = ("[MASK]", "<mask>")


def swap(base: TokenizerFile, donor: TokenizerFile) -> tuple[TokenizerFile, IdMap]:
    """A token of the base is mapped to the donor's token for the same text, if there is one."""
    # Runs of blanks, which Pythia has as added tokens, are vocabulary and would hide the donor's.
    ours = {
        t["content"]: t["id"] for t in base.added_tokens if t["special"] or t["content"].strip()
    }
    inserted = inserted_ids(base)
    ours |= {token: id for token, id in base.vocab.items() if id in inserted}
    dropped = {t["content"] for t in donor.added_tokens if t["special"]} - {donor.unknown_token}
    dropped -= {part for merge in donor.merges for part in (*merge, "".join(merge))}
    theirs = {token: id for token, id in donor.entries() if token not in dropped}
    tokens = _arranged(ours, theirs)
    ids = {token: id for id, token in enumerate(tokens)}

    id_map: list[int | None] = [None] * base.size
    for token, id in ours.items():
        id_map[id] = ids[token]
    adapted = with_fixed_ids(base, list(map(_beside_any_vocabulary, base.added_tokens)))
    file = with_special_tokens_of(with_vocabulary(donor, tokens), adapted, tuple(id_map))
    file = file.with_added_tokens(
        token | {"id": ids[token["content"]]}
        for token in donor.added_tokens
        if token["content"] not in dropped and token["content"] not in ours
    )
    new_by_text = _by_text(donor, {t: ids[t] for t in theirs if t not in ours})
    for text, id in _by_text(
        base, {t: id for t, id in base.vocab.items() if t not in ours}
    ).items():
        id_map[id] = new_by_text.get(text)
    return file, tuple(id_map)


def _beside_any_vocabulary(token: Step) -> Step:
    # Through the donor's normaliser, which may put a space first, it might no longer match.
    # A mask stands for a word with its space, which the donor would keep as a token of its own.
    is_mask = token["content"] in _MASKS
    return token | {"normalized": False, "lstrip": token["lstrip"] or is_mask}


def _arranged(ours: dict[str, int], theirs: dict[str, int]) -> list[str]:
    """Each keeps its id if that is free. Ours go first: RoBERTa counts positions from padding."""
    wanted = theirs | ours
    places: list[str | None] = [None] * len(wanted)
    displaced = []
    for token in dict.fromkeys([*ours, *theirs]):
        if wanted[token] < len(places) and places[wanted[token]] is None:
            places[wanted[token]] = token
        else:
            displaced.append(token)
    rest = iter(displaced)
    return [next(rest) if token is None else token for token in places]


def _by_text(file: TokenizerFile, ids: dict[str, int]) -> dict[tuple[bytes, bool], int]:
    """The flag marks a fallback byte that has a twin, as `<0x41>` has in `A`."""
    fallback = set(BYTE_PIECES)
    found = {(bytes_in_text(file, t), False): id for t, id in ids.items() if t not in fallback}
    for token in sorted(fallback & ids.keys()):
        text = file.bytes_of(token)
        found[text, (text, False) in found] = ids[token]
    return found
