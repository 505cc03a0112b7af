"""Decide whether a tokenizer gives the same ids when a text is encoded chunk by chunk.

A chunk is a word with the space before it. Chunks repeat a great deal, so where the ids are the
same, each distinct chunk is encoded only once. For any tokenizer that is not known to be safe,
documents are encoded whole.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import dropwhile
from typing import Any, NamedTuple

from tokenizers import Regex, normalizers

from montok.evaluation.codec import Codec, JsonCodec, ModelCodec
from montok.formats.tokenizer_json import MARK_SPACES, SPACE
from montok.text.splits import Step, pattern_of

PREFIX = "a"
"""Stands for the text before a chunk, since tokenizers treat the start of a text specially."""

# These normalise character by character, and never turn the end of a word into whitespace.
_KEEP_WORDS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase"}
# These may turn a character into whitespace, or remove one so that two spaces meet.
_MAY_DROP = {"BertNormalizer", "Precompiled", "StripAccents", "Nmt"}

_PREPEND = {"type": "Prepend", "prepend": SPACE}

# The parts of a regular expression that are understood. Anything else is `other`.
_ATOM = r"\[(?:\\.|[^][\\])+\]|\\[pP]\{\w+\}|\\u[0-9A-Fa-f]{4}|\\[sSdwrnt\W]|[^][\\(){}|^$*+?]"
_TIMES = r"(?:[?*+][?+]?|\{\d*,?\d*\}[?+]?)?"
_PART = re.compile(
    rf"(?P<atom>{_ATOM})(?P<times>{_TIMES})|(?P<ahead>\(\?!\\S\))"
    r"|(?P<open>\((?:\?i?:|(?!\?)))"
    rf"|(?P<close>\){_TIMES})|(?P<bar>\|)|(?P<other>.)",
    re.DOTALL,
)


class ChunkRule(NamedTuple):
    """How to cut a text into chunks that one tokenizer can encode separately."""

    may_end_with: Callable[[str], bool] = lambda _: True
    """Whether a chunk may end with a character. If not, the next word joins the same chunk."""
    needs_prefix: bool = False
    """A chunk within a document has to be encoded after `PREFIX`."""


def chunk_rule_of(codec: Codec) -> ChunkRule | None:
    """The rule for a tokenizer, or None if its documents have to be encoded whole."""
    if isinstance(codec, ModelCodec):
        found = _of_model(codec)
    elif isinstance(codec, JsonCodec) and all(map(_decodes_in_place, codec.file.steps("decoder"))):
        found = ChunkRule() if _splits_at_chunks(codec) else _of_unsplit_bpe(codec)
    else:
        return None
    return found if found and found.may_end_with(PREFIX) else None


def _splits_at_chunks(codec: JsonCodec) -> bool:
    """Whether the pre-tokenizer cuts before every chunk, and nothing before it spans that cut."""
    normalizers = set(codec.normalizers)
    keeps_words = normalizers <= _KEEP_WORDS
    steps = codec.file.steps("pre_tokenizer")
    splits = dropwhile(lambda step: _only_cuts_words(step, keeps_words), steps)
    first = next(splits, {"type": None})  # Later steps see only the pieces that this one cuts.
    cuts_words = keeps_words and cuts_before_words(pattern_of(first) or "")
    added = codec.tokenizer.get_added_tokens_decoder().values()
    return (
        normalizers <= _KEEP_WORDS | _MAY_DROP
        and (_cuts_at_every_space(first) or cuts_words)
        and all(_stays_in_chunk(token, keeps_words) for token in added)
    )


def _of_unsplit_bpe(codec: JsonCodec) -> ChunkRule | None:
    """The rule for a BPE like Llama 2's: it has no split, but no merge joins a word to a space."""
    match codec.file.steps("normalizer"), codec.file.steps("pre_tokenizer"):
        case steps, []:
            marks_spaces = steps in ([MARK_SPACES], [_PREPEND, MARK_SPACES])
        case [], [{"type": "Metaspace", "replacement": mark}]:
            marks_spaces = mark == SPACE
        case _:
            return None
    added = codec.tokenizer.get_added_tokens_decoder().values()
    if (
        not (marks_spaces and codec.file.is_plain_bpe)
        or codec.file.ignores_merges
        or (codec.unknown_id is None and len(codec.fallback_ids) < 256)  # It drops characters.
        or any(token.single_word or token.lstrip or token.rstrip for token in added)
        or not _begin_at_spaces(codec.tokenizer.get_vocab())
        or codec.tokenizer.model.token_to_id(SPACE) is None
    ):
        return None
    # After an added token, the text starts anew.
    endings = {SPACE, *(token.content[-1:] for token in added)}
    return ChunkRule(lambda character: character not in endings, needs_prefix=True)


def _of_model(codec: ModelCodec) -> ChunkRule | None:
    """The rule for a BPE `.model`. Unigram has none, as rounding along the document breaks ties."""
    processor, proto = codec.processor, codec.file.proto
    if (
        not codec.file.is_plain_bpe
        or any(piece.type == piece.UNUSED for piece in proto.pieces)
        or not _begin_at_spaces(piece.piece for piece in proto.pieces)
        or processor.PieceToId(SPACE) == codec.unknown_id
        or not processor.Normalize("1 1").endswith(f"1{SPACE}1")
        # Custom normalisation rules may match across a space.
        or "user_defined" in (proto.normalizer_spec.name, proto.denormalizer_spec.name)
    ):
        return None

    @cache
    def may_end_with(character: str) -> bool:
        """False if the normaliser removes the character, or makes it end in a space."""
        normalized: str = processor.Normalize(f"1{character}1")
        return normalized != processor.Normalize("11") and normalized[-2:-1] != SPACE

    return ChunkRule(may_end_with, needs_prefix=True)


def _begin_at_spaces(pieces: Iterable[str]) -> bool:
    """Whether spaces come only at the start of a piece."""
    return not any(map(re.compile(f"[^ {SPACE}][ {SPACE}]").search, pieces))


def _only_cuts_words(step: Step, keeps_words: bool) -> bool:
    """Whether a step only cuts within words, and so leaves the spaces to a later step."""
    if keeps_words and (pattern := pattern_of(step)):
        return stays_in_words(pattern)
    return bool(step["type"] == "Digits")


def _cuts_at_every_space(step: Step) -> bool:
    if step["type"] == "Metaspace":
        return bool(step.get("split", True))
    return step["type"] in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer")


def _stays_in_chunk(token: Any, keeps_words: bool) -> bool:
    """Whether an added token, with any spaces that it absorbs, always lies within one chunk."""
    if token.rstrip or (token.lstrip and token.normalized and not keeps_words):
        return False
    if not any(map(str.isspace, token.content)):
        return True
    # A run of whitespace lies within one chunk.
    return keeps_words and token.content.isspace() and not token.single_word


def _decodes_in_place(step: Step) -> bool:
    """Whether a decoder's step decodes a chunk in the same way, whatever its neighbours are."""
    if step["type"] == "Replace":
        return len(step["pattern"].get("String", "")) == 1
    if step["type"] == "Strip":
        return bool(step["content"] == " " and step["start"] <= 1 and not step["stop"])
    return step["type"] in ("ByteLevel", "Metaspace", "WordPiece", "ByteFallback", "Fuse")


class _Atom(NamedTuple):
    """A part of a regular expression that matches one character, and its quantifier."""

    text: str
    times: str
    grouped: bool


# The lookahead `(?!\S)` consumes nothing, and holds before a space as at the end of a text.
_NO_WORD_AHEAD = _Atom("(?!)", "", False)


def stays_in_words(pattern: str) -> bool:
    """Whether no match holds a space, or depends on anything beyond one."""
    alternatives = _alternatives(pattern)
    return bool(alternatives) and not any(_takes_space(a) for atoms in alternatives for a in atoms)


def cuts_before_words(pattern: str) -> bool:
    """Whether a match begins at every space that follows anything but whitespace."""
    alternatives = _alternatives(pattern)
    # Unless some alternative matches any space, unmatched text could run on through one.
    takes_any_space = any([_Atom(r"\s", times, False)] in alternatives for times in ("+", ""))
    return takes_any_space and all(map(_spaces_come_first, alternatives))


def _alternatives(pattern: str) -> list[list[_Atom]]:
    """The atoms of each alternative, or nothing if the pattern has syntax that is not parsed."""
    alternatives: list[list[_Atom]] = [[]]
    depth = 0
    for part in _PART.finditer(pattern):
        depth += bool(part["open"]) - bool(part["close"])
        if part["other"]:
            return []
        if part["atom"]:
            alternatives[-1].append(_Atom(part["atom"], part["times"], depth > 0))
        elif part["ahead"]:
            alternatives[-1].append(_NO_WORD_AHEAD)
        elif part["bar"] and not depth:
            alternatives.append([])
    return alternatives


def _spaces_come_first(atoms: list[_Atom]) -> bool:
    """Whether an alternative can match a space only before it has matched anything else."""
    in_word = False
    for atom in atoms:
        blank = atom.text in (" ", r"\s")
        repeats_into_space = not blank and atom.times not in ("", "?", "?+")
        if _takes_space(atom) and (in_word or atom.grouped or repeats_into_space):
            return False
        in_word |= not blank
    return True


def _takes_space(atom: _Atom) -> bool:
    return not normalizers.Replace(Regex(atom.text), "").normalize_str(" ")
