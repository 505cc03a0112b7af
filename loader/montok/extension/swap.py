"""`--method swap`: a donor's vocabulary, split and normaliser, with the base's special tokens."""

from montok.extension.base import (
    bytes_in_text,
)
from montok.formats import vocabulary_edits as edits
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.text.splits import Step


def swap(base: TokenizerFile, donor: TokenizerFile) -> tuple[TokenizerFile, edits.IdMap]:
    """Take the donor's vocabulary, split and normaliser, and keep the base's special tokens.

    The id map pairs the tokens that have the same text.
    """
    # Pythia's added tokens for runs of spaces are dropped, as they would hide the donor's tokens.
    ours = {
        t["content"]: t["id"] for t in base.added_tokens if t["special"] or t["content"].strip()
    }
    inserted = edits.inserted_ids(base)
    ours |= {token: id for token, id in base.vocab.items() if id in inserted}
    dropped = {t["content"] for t in donor.added_tokens if t["special"]} - {donor.unknown_token}
    dropped -= {part for merge in donor.merges for part in (*merge, "".join(merge))}
    theirs = {token: id for token, id in donor.entries() if token not in dropped}
    tokens = _arranged(ours, theirs)
    ids = {token: id for id, token in enumerate(tokens)}

    id_map: list[int | None] = [None] * base.size
    for token, id in ours.items():
        id_map[id] = ids[token]
    adapted = edits.with_fixed_ids(base, list(map(_adapted_to_donor, base.added_tokens)))
    file = edits.with_special_tokens_of(
        edits.with_vocabulary(donor, tokens), adapted, tuple(id_map)
    )
    file = file.with_added_tokens(
        token | {"id": ids[token["content"]]}
        for token in donor.added_tokens
        if token["content"] not in dropped and token["content"] not in ours
    )
    new_by_text = _by_text(donor, {t: ids[t] for t in theirs if t not in ours})
    old_by_text = _by_text(base, {t: id for t, id in base.vocab.items() if t not in ours})
    for text, id in old_by_text.items():
        id_map[id] = new_by_text.get(text)
    return file, tuple(id_map)


def _adapted_to_donor(token: Step) -> Step:
    """Make an added token of the base work with the donor's normaliser and split."""
    # If it were normalised, the donor might put a space before it, and it would no longer match.
    # A mask stands for a word with its space, so it must take the space before it.
    is_mask = token["content"] in ("[MASK]", "<mask>")
    return token | {"normalized": False, "lstrip": token["lstrip"] or is_mask}


def _arranged(ours: dict[str, int], theirs: dict[str, int]) -> list[str]:
    """Order the tokens so that each keeps its id if that id is free.

    The base's tokens choose first, because RoBERTa counts positions from its padding id.
    """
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
    """Index ids by their text. The flag tells the fallback byte `<0x41>` from the token `A`."""
    fallback = set(BYTE_PIECES)
    found = {(bytes_in_text(file, t), False): id for t, id in ids.items() if t not in fallback}
    for token in sorted(fallback & ids.keys()):
        text = file.bytes_of(token)
        found[text, (text, False) in found] = ids[token]
    return found
