"""Look at a vocabulary: its make-up, and the tokens that waste an embedding or reveal text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from montok.evaluation import checks
from montok.evaluation.codec import Codec
from montok.evaluation.results import VocabReport, VocabToken
from montok.evaluation.token_kinds import KINDS, find_kinds, script_meant_by
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.text.scripts import script_of, script_of_text

if TYPE_CHECKING:
    from montok.evaluation.counts.tokens import TokenCounts

_LONGEST, _SCRIPTS_SHOWN = 20, 8
_LENGTH_RANGES = {1: "1", 2: "2", 3: "3", 4: "4", 6: "5-6", 8: "7-8", 12: "9-12", 16: "13-16"}
"""Each range of token lengths, by its upper end."""
# Such a name becomes a token only if the training text repeats it a great deal. A model that is
# trained on other text may never see the token, as happened to GPT-2's " SolidGoldMagikarp".
_THREE_WORDS_JOINED = re.compile(rb"[a-z][A-Z].*[a-z][A-Z]")


def report_of(
    codec: Codec, lang: str | None, corpus: str | None, counts: "TokenCounts | None"
) -> VocabReport:
    """`counts` are those of the `corpus`, if one was given."""
    tokens = tuple(
        VocabToken(
            id,
            codec.bytes_of(id).decode(errors="backslashreplace"),
            script_of_token(id, codec),
            len(codec.bytes_of(id).decode(errors="replace")),
            counts.uses[id] if counts else None,
        )
        for id in codec.ids
    )
    script = script_of_vocabulary(codec, lang)
    found = find_kinds(codec.learned, script) | (usage_kinds(codec, counts) if counts else {})
    found["identifier"] = [i for i, t in codec.learned.items() if _THREE_WORDS_JOINED.search(t)]
    if (unreachable := unreachable_ids(codec)) is not None:
        found["unreachable"] = unreachable
    learned = [token for token in tokens if token.id in codec.learned]
    return VocabReport(
        tokenizer=codec.file.label,
        vocab_size=codec.vocab_size,
        script=script,
        corpus=corpus,
        documents=counts.documents.total() if counts else None,
        by_script=dict(Counter(token.script for token in tokens).most_common()),
        by_length=dict(sorted(Counter(token.length for token in tokens).items())),
        longest=[token.id for token in sorted(learned, key=lambda t: -t.length)[:_LONGEST]],
        findings={kind: found[kind] for kind in KINDS if kind in found},
        tokens=tokens,
    )


def usage_kinds(codec: Codec, counts: "TokenCounts") -> dict[str, list[int]]:
    """The tokens that a corpus never uses, or uses in one document. Single bytes are exempt."""
    ids = [id for id, token in codec.learned.items() if len(token) > 1]
    return {
        "unused": [id for id in ids if not counts.uses[id]],
        "one_document": [id for id in ids if counts.in_documents[id] == 1],
    }


def script_of_vocabulary(codec: Codec, lang: str | None = None) -> str | None:
    """The script of `lang`, or of the tokenizer's language, or else that of most of its letters."""
    if lang := lang or codec.lang:
        return script_meant_by(lang)
    return script_of_text(t.decode(errors="ignore") for t in codec.learned.values() if len(t) > 1)


def script_of_token(id: int, codec: Codec) -> str:
    """The script of a token's whole letters, or a name for a token without exactly one."""
    if id == codec.unknown_id:
        return "Unknown"
    if id in codec.special_ids:
        return "Special"
    token = codec.bytes_of(id)
    whole = token.decode(errors="ignore")
    if scripts := set(filter(None, map(script_of, whole))):
        return scripts.pop() if len(scripts) == 1 else "Mixed"
    return "Common" if whole.encode() == token else "Bytes"


def unreachable_ids(codec: Codec) -> list[int] | None:
    """The tokens that no text can produce, or None for a model where montok cannot tell."""
    file = codec.file
    if not isinstance(file, TokenizerFile):
        if not file.is_extendable:
            return None
        file = file.converted()
    if file.kind == "WordPiece":
        # WordPiece can produce any token that the normaliser and the split leave in one word.
        words = {id: (t if t[:1] == b" " else b"a" + t).decode() for id, t in codec.learned.items()}
        return [id for id, word in words.items() if codec.pretokens(word) != [word.strip(" ")]]
    if file.prefix or file.suffix:
        return None
    return sorted(checks.unreachable_ids(file.exact, set(BYTE_PIECES), list(codec.learned)))


# The parts of a report as plain text, for a terminal and a page alike


def title(report: VocabReport) -> str:
    parts = [f"{report.vocab_size:,} tokens"]
    if report.script:
        parts.append(f"main script {report.script.title()}")
    if report.corpus:
        parts.append(f"compared with {report.documents:,} documents of {report.corpus}")
    return ", ".join(parts)


def scripts(report: VocabReport) -> dict[str, int]:
    """The commonest scripts, and the rest as one."""
    counts = list(report.by_script.items())
    if len(rest := counts[_SCRIPTS_SHOWN:]) < 2:
        return dict(counts)
    return dict(counts[:_SCRIPTS_SHOWN]) | {f"{len(rest)} others": sum(n for _, n in rest)}


def lengths(report: VocabReport) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for length, count in report.by_length.items():
        fitting = (label for end, label in _LENGTH_RANGES.items() if length <= end)
        counts[next(fitting, "17+")] += count
    return counts


def findings(report: VocabReport) -> Iterator[tuple[str, str, list[VocabToken]]]:
    """Each kind with its meaning and its tokens: the longest first, but runs like `----` last."""
    by_id = {token.id: token for token in report.tokens}
    for kind, ids in report.findings.items():
        tokens = sorted(
            map(by_id.__getitem__, ids), key=lambda t: (len(set(t.text)) < 4, -t.length)
        )
        yield kind, KINDS[kind], tokens
