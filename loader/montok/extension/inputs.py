"""Read the text that new tokens are learned from and scored on: a corpus, or a donor's tokens.

The text is first counted by document as chunks, which are words with the space before them. A
sample of it then decides the split, and `pretokens_of` cuts the distinct chunks into pre-tokens.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from fontTools.unicodedata import script_extension

from montok.corpus import Batch, CorpusSpec, HoldOut, Reading, in_unicode
from montok.corpus.sample import EXTENSION_HELD_OUT_BYTES, Sample, read_start
from montok.extension import pipeline
from montok.extension.base import (
    added_texts,
    bytes_in_text,
    pre_tokenizer_prepends,
    prepends_in_normalizer,
)
from montok.extension.examples import Examples
from montok.extension.plan import ExtensionPlan
from montok.extension.pretokens import parts_with_progress
from montok.formats.byte_level import is_whole
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.copies import marking_copies
from montok.learning.counts.documents import FEWEST_ORIGINS
from montok.learning.counts.pretokens import (
    Counted,
    count_chunks,
)
from montok.learning.sequences import pack
from montok.runtime.progress import Progress
from montok.text.scripts import main_script, script_share, share_letters
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_MAX_EVAL_BYTES = 10 * 10**6
_DONOR_EXAMPLES = 5000
_DONOR_CORPUS_SIZE = 10**9
"""A donor's tokens get the counts that they would have in a corpus of this many tokens."""
_LEAST_SHARE = 0.01
"""A corpus with fewer of its letters in the script of `--lang` is taken to be the wrong corpus."""
_SECOND_SCRIPT_SHARE = 0.1


class Task:
    """A plan and its text, with what the text decides: the scripts, split and normaliser."""

    def __init__(self, plan: ExtensionPlan, progress: Progress) -> None:
        self.plan, self.request, self.progress = plan, plan.request, progress
        self.samples = read_evaluation(plan.eval, plan.request.lang)
        """The texts to score on."""
        self.chunks, self.examples = _from_donor(plan.donor) if plan.donor else self._read_corpus()
        """The examples are a small sample, to choose the script and split, and check the result."""
        self.words_cleaned = self._clean() if plan.cleaners else None
        self.characters = Counter("".join(self.examples))
        self.scripts = [plan.script] if plan.script else _main_scripts(self.characters)
        self.script = next(iter(self.scripts), None)
        self.only_scripts = self.scripts if self.request.only_script else []
        """The scripts to which changes are limited. Empty if there is no such limit."""
        self.start = plan.base.file
        """The file to add tokens to: the base's, with the repairs that the text needs."""
        self.floor: pipeline.SplitFloor | None = None
        self.marks_joined = self.normalizer_repaired = False
        if self.request.method != "swap":
            self._check_script()
            self._choose_split()
            self._repair_normalizer()

    def _read_corpus(self) -> tuple[Counted, list[str]]:
        """Return the chunks and the examples. Without `--eval`, held-out text becomes `samples`."""
        plan, base, examples = self.plan, self.plan.base.file, Examples()
        assert plan.corpus
        hold_out = HoldOut(0 if self.samples else EXTENSION_HELD_OUT_BYTES, evaluation=self.samples)
        reading = Reading(plan.corpus, plan.bytes_to_read, self.progress, plan.sources)
        batches = examples.noting(_without_copies(hold_out.withhold(in_unicode(reading))))
        adds_space = prepends_in_normalizer(base) or pre_tokenizer_prepends(base, "first", "always")
        chunks = count_chunks(batches, adds_space, self.request.threads)
        if self.request.min_frequency == 1:  # That asks for strings that only one document has too.
            chunks = chunks._replace(origins=None)
        texts = examples.texts()
        self.samples = self.samples or [hold_out.sample() or Sample.of("training text", texts)]
        return chunks, texts

    def _clean(self) -> float:
        """Apply `--clean` to the chunks, and return the share of the words that it changed."""
        chunks, changed = self.chunks.pretokens, 0
        cleaned: list[bytes] = []
        for texts, weights in parts_with_progress("Cleaning", chunks, self.progress):
            new = texts
            for clean in self.plan.cleaners.values():
                new = [clean(text.decode()).encode() for text in new]
            changed += sum(w for w, a, b in zip(weights, texts, new, strict=True) if a != b)
            cleaned += new
        self.chunks = self.chunks._replace(pretokens=pack(cleaned, chunks.weights, np.uint8))
        return changed / max(int(chunks.weights.sum()), 1)

    def _check_script(self) -> None:
        named = self.plan.script
        if named and self.only_scripts and script_share(named, self.characters) < _LEAST_SHARE:
            raise InputError(
                f"--lang {self.request.lang} selects the script {named}, but the text is in "
                f"{main_script(self.characters)}. Check --lang and the corpus."
            )

    def _choose_split(self) -> None:
        request, base = self.request, self.plan.base
        if request.method != "expand":  # Added tokens are matched before the split.
            self.floor = pipeline.split_floor(base.file, self.examples)
        join_marks = request.join_marks
        if join_marks is None:
            join_marks = self.floor is not None and not base.has_fixed_pipeline
        self.start = pipeline.with_split(base, request.method, join_marks, request.runtime)
        self.marks_joined = self.start.steps("pre_tokenizer") != base.file.steps("pre_tokenizer")

    def _repair_normalizer(self) -> None:
        if self.request.keep_normalizer or not pipeline.inner_normalizers(self.start):
            return
        own = {character for character in self.characters if belongs_to(self.scripts, character)}
        words = [word for word in " ".join(self.examples).split() if not own.isdisjoint(word)]
        repaired = pipeline.with_marks_kept(self.plan.base, self.start, self.scripts, words)
        self.start, self.normalizer_repaired = repaired, repaired is not self.start


def read_evaluation(corpora: Iterable[CorpusSpec], lang: str | None) -> list[Sample]:
    return [read_start(corpus, _MAX_EVAL_BYTES, lang=lang) for corpus in corpora]


def _without_copies(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Drop copied pages, unless the text is too small to be counted by document."""
    distinct = copies = 0
    for batch, is_copy in marking_copies(batches):
        distinct += is_copy.count(False)
        kept = [not copy or distinct < FEWEST_ORIGINS for copy in is_copy]
        copies += kept.count(False)
        if any(kept):
            yield batch.where(kept)
    if copies:
        _log.warning("Left out %s document(s): copies of other documents.", f"{copies:,}")


def _from_donor(donor: TokenizerFile) -> tuple[Counted, list[str]]:
    """Treat the donor's tokens as a corpus, each as frequent as its rank or score suggests."""
    texts, weights, added = [], [], added_texts(donor)
    for token, share in sorted(_shares(donor).items(), key=lambda entry: -entry[1]):
        text = bytes_in_text(donor, token)
        # Parts of characters are skipped. Merging makes them again on the way to whole tokens.
        if token not in added and text and is_whole(text):
            texts.append(text)
            weights.append(math.ceil(_DONOR_CORPUS_SIZE * share) + 1)
    examples = [text.decode() for text in texts[:_DONOR_EXAMPLES]]
    return Counted(pack(texts, weights, np.uint8)), examples


def _shares(donor: TokenizerFile) -> dict[str, float]:
    """Estimate each token's share of the donor's corpus, from its score or by Zipf's law."""
    if donor.scores:
        return {piece: math.exp(min(score, 0)) for piece, score in donor.scores.items() if score}
    merged = dict.fromkeys(map("".join, donor.merges))
    tokens = merged or sorted(donor.vocab, key=donor.vocab.__getitem__)
    return {token: 1 / rank for rank, token in enumerate(tokens, 10)}


def _main_scripts(characters: Mapping[str, int]) -> list[str]:
    """The commonest script of a text, and any other but Latin that has a tenth of its letters."""
    if (main := main_script(characters)) is None:
        return []
    others = {main_script({character: 1}) or main for character in characters} - {main, "latn"}
    return [main, *sorted(s for s in others if script_share(s, characters) >= _SECOND_SCRIPT_SHARE)]


def belongs_to(scripts: Sequence[str], character: str) -> bool:
    """Whether Unicode says that one of the scripts uses the character, alone or with others."""
    is_fullwidth = "\uff01" <= character <= "\uff60"  # Unicode lists no script for these forms.
    codes = {"Hani"} if is_fullwidth else script_extension(character)
    return any(share_letters(script, code.lower()) for script in scripts for code in codes)
