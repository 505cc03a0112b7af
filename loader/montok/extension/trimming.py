"""`montok.trim`: keep only the tokens that a corpus needs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from montok.corpus import CorpusSpec, Reading, as_corpus
from montok.corpus.spec import each_of
from montok.extension.api import Extended, check_destination, finish
from montok.extension.base import Base, added_texts
from montok.extension.checks import check_result
from montok.extension.pipeline import with_split
from montok.extension.plan import check_positive
from montok.extension.required_tokens import MORE_CONFIGS, required_tokens
from montok.formats import llama_cpp
from montok.formats.extension_record import Extension
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.formats.vocabulary_edits import IdMap, without
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.runtime.extras import needs_extra
from montok.runtime.progress import Progress, silent
from montok.suites.stores import Repo
from montok_manifests.errors import InputError
from montok_manifests.names import parse_size


def trim(
    base: TokenizerSpec,
    corpus: CorpusSpec,
    vocab: int | None = None,
    out: str | Path | None = None,
    *,
    size: str | None = None,
    eval: Sequence[CorpusSpec] = (),
    runtime: str | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Extended:
    """Keep the tokens that the corpus uses, or the best `vocab`, and those that the model needs.

    >>> trim("FacebookAI/xlm-roberta-base", "hindi.txt", out="tokenizer")

    The result is scored on each corpus of `eval`, or else on held-out documents. Without `out`,
    nothing is written until `save`.
    """
    with needs_extra("train"):
        from montok.extension import inputs, summary
        from montok.extension.token_uses import count_uses

    if vocab is not None:
        check_positive("--vocab", vocab)
    llama_cpp.check_runtime(runtime)
    budget = None if size is None else parse_size(size)
    reading = Reading(as_corpus(corpus), budget, progress)
    given = inputs.read_evaluation(each_of(eval), None)
    progress("Opening the base")
    opened = Base(open_tokenizer(base, repo, revision, MORE_CONFIGS))
    if out is not None:
        check_destination(out, overwrite, opened)
    start = with_split(opened, "trim", False, runtime)
    trimmer = _Trimmer(start, required_tokens(opened, start), vocab)

    uses = count_uses(start, reading, given)
    file, id_map = trimmer.trimmed(uses.all + uses.line_breaks)
    file = opened.stored_alike(file)
    # The held-out documents keep their tokens too. So score them on a trim that never saw them.
    trial = (file, id_map) if given else trimmer.trimmed(uses.not_held_out + uses.line_breaks)
    scores = [summary.score(sample, opened.file, *trial) for sample in uses.unseen]

    progress("Checking")
    guessed = opened.settings.config is None
    record = Extension("trim", opened.identity, file.size, id_map, (), None, (), guessed)
    files, warnings = check_result(opened, start, file, record, uses.examples, list(file.vocab))
    lost = sum(count for id, count in uses.all.items() if id_map[id] is None)
    coverage = 1 - lost / max(uses.all.total(), 1)
    if lost:
        warnings.append(
            f"{lost:,} tokens of the corpus ({1 - coverage:.2%}) are not kept, and the model will "
            "see other pieces for them. To keep them all, leave out --vocab."
        )
    report = summary.common_fields(record, [s.public_name for s in reading.sources], 0, scores)
    report |= {"tokens_used": len(uses.all), "coverage": round(coverage, 6), "warnings": warnings}
    unknown = "" if start.byte_level or start.byte_fallback else ", or become unknown"
    report["notes"].append(
        f"Words that the corpus lacks may take more tokens than before{unknown}. "
        "Give a --corpus for each language that the model must still read."
    )
    return finish(Extended(file.tokenizer, record, report, files, opened), out, overwrite)


class _Trimmer:
    """Chooses `vocab` tokens of a file, or without `vocab` all that are used or required."""

    def __init__(self, file: TokenizerFile, required: set[str], vocab: int | None) -> None:
        self._file, self._vocab, self._parts_of = file, vocab, _parts_of(file)
        self._required = self._with_parts(required, set())
        if vocab is not None and vocab >= len(file.vocab):
            raise InputError(
                f"{file.label} has {len(file.vocab):,} tokens. Give a smaller --vocab."
            )
        if vocab is not None and vocab < len(self._required):
            raise InputError(
                f"{file.label} needs {len(self._required):,} tokens for its special tokens, bytes "
                "and templates. Give a --vocab of at least that."
            )

    def trimmed(self, uses: Mapping[int, int]) -> tuple[TokenizerFile, IdMap]:
        file, vocab, kept = self._file, self._vocab, set(self._required)
        used = {token: uses[id] for token, id in file.vocab.items() if id in uses}
        ranked = list(used) if vocab is None else self._ranked(used)
        if vocab is not None:  # The base's commonest tokens fill any room that is left.
            ranked += sorted(file.vocab, key=lambda t: (-file.scores.get(t, 0), file.vocab[t]))
        for token in ranked:
            if len(kept) == vocab:
                break
            more = self._with_parts([token], kept)
            if vocab is None or len(kept) + len(more) <= vocab:
                kept |= more
        return without(file, file.vocab.keys() - kept)

    def _with_parts(self, tokens: Iterable[str], kept: set[str]) -> set[str]:
        """The tokens, their parts, the parts of those and so on, except for any that is `kept`."""
        found, left = set(), list(tokens)
        while left:
            if (token := left.pop()) not in kept and token not in found:
                found.add(token)
                left += self._parts_of(token)
        return found

    def _ranked(self, uses: Mapping[str, int]) -> list[str]:
        """Characters first, since text is lost without them, and then the most used tokens.

        The uses of a token also count for its parts.
        """
        file, worth = self._file, Counter(uses)
        lengths = {t: len(t.removeprefix(file.prefix)) for t in self._with_parts(uses, set())}
        for token in sorted(lengths, key=lengths.__getitem__, reverse=True):
            for part in self._parts_of(token):
                worth[part] += worth[token]
        return sorted(worth, key=lambda t: (lengths[t] != 1, -worth[t], file.vocab[t]))


def _parts_of(file: TokenizerFile) -> Callable[[str], Iterable[str]]:
    """Return a function that gives the tokens that must stay if a given token stays.

    In a BPE, those are the two tokens that it is merged from. In other models, its characters.
    """
    vocab, prefix = file.vocab, file.prefix
    ranks = {(left, right): rank for rank, (left, right) in enumerate(file.merges)}

    def characters(token: str) -> list[str]:
        text = token.removeprefix(prefix)
        forms = (mark + character for character in text for mark in {"", prefix})
        return [form for form in forms if form in vocab] if len(text) > 1 else []

    def last_merge(token: str) -> list[str]:
        """A file may list several merges for one token. Encoding it shows which one applies."""
        parts = list(token)
        while found := [
            (ranks[pair], i) for i, pair in enumerate(pairwise(parts)) if pair in ranks
        ]:
            if len(parts) == 2:
                return parts
            _, i = min(found)
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        return []

    parts = last_merge if file.kind == "BPE" else characters
    # Fallback bytes and added tokens have no parts, unless a merge makes them too.
    whole = {*BYTE_PIECES, *added_texts(file)}.difference(map("".join, file.merges))
    return cache(lambda token: [] if token in whole else parts(token))
