"""Turn tokenizer arguments into the tokenizers to measure, and sort a suite's into groups.

A group is a suite's tokenizers that differ only in language. Premiums compare within a group.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from montok.evaluation.codec import Codec, JsonCodec, open_codec
from montok.evaluation.texts import unique_labels
from montok.formats.tokenizer_json import without_word_cache
from montok.opening.lookup import TokenizerSpec
from montok.suites.stores import Repo, with_store
from montok_manifests.errors import InputError
from montok_manifests.languages import is_multilingual
from montok_manifests.manifest import MANIFEST_FOLDER, Manifest
from montok_manifests.names import Name

OPTIMAL = "optimal"
_SUITE_TOKENIZERS_PER_PASS = 8  # Limits memory, as a suite can have a hundred for one language.


class MeasuredTokenizer(NamedTuple):
    label: str
    group: str
    """A tokenizer that is measured on every language is a group by itself."""
    codec: Codec


class Selection:
    """The tokenizers to measure: those that `specs` name, and the members of their suites.

    Without `specs`, the suite is `repo`. `langs`, `types` and `sizes` select from a suite, and an
    empty one selects all. A size is a vocabulary size, or `OPTIMAL`.
    """

    def __init__(
        self,
        specs: Sequence[TokenizerSpec],
        langs: Collection[str],
        types: Collection[str],
        sizes: Collection[int | str],
        repo: Repo | None,
        revision: str | None,
    ) -> None:
        def is_wanted(name: Name, size: int | str) -> bool:
            in_language = not langs or name.lang in langs or is_multilingual(name.lang)
            of_size = not sizes or (size if isinstance(size, int) else OPTIMAL) in sizes
            return in_language and of_size and (not types or name.type in types)

        codecs = [open_codec(spec, repo, revision) for spec in specs if not is_suite(spec)]
        named = [MeasuredTokenizer(codec.file.label, codec.file.label, codec) for codec in codecs]
        folders = dict.fromkeys(map(str, filter(is_suite, specs)))
        suites = [(folder, None) for folder in folders] if specs else [(repo, revision)]
        members: list[tuple[str, Callable[[], MeasuredTokenizer]]] = []
        for suite, at in suites:
            manifests = with_store(suite, at, lambda store: [m.offered for m in store.manifests()])
            own = _groups_of(manifests, is_wanted)
            # A label starts with its suite wherever the name alone could be ambiguous.
            is_taken = not {one.label for one in named}.isdisjoint(str(name) for name, _ in own)
            prefix = f"{str(suite).rstrip('/')}:" if suites[1:] or is_taken else ""
            members += [(n.lang, partial(_open, n, group, prefix, suite, at)) for n, group in own]
        if (types or sizes) and not members:
            raise InputError(
                "--type and --vocab select from a suite, and no tokenizer of one matches. Give a "
                "suite's folder; `montok list` shows what it has."
            )
        named += [opener() for lang, opener in members if is_multilingual(lang)]
        labelled = zip(unique_labels(one.label for one in named), named, strict=True)
        self._for_every_text = [MeasuredTokenizer(new, new, one.codec) for new, one in labelled]
        self._for_one_language = [(lang, one) for lang, one in members if not is_multilingual(lang)]
        """The language of each, and a function that opens the tokenizer."""

    def passes(self, lang: str | None) -> Iterator[list[MeasuredTokenizer]]:
        """Yield the tokenizers of each pass over a text in `lang`, opening a few at a time."""
        first, step = self._for_every_text, _SUITE_TOKENIZERS_PER_PASS
        openers = [opener for own, opener in self._for_one_language if lang in (None, own)]
        for start in range(0, len(openers), step):
            yield first + [opener() for opener in openers[start : start + step]]
            first = []
        if first:
            yield first


def is_suite(spec: object) -> bool:
    if not isinstance(spec, str | os.PathLike):
        return False
    return os.path.isdir(f"{os.path.expanduser(spec)}/{MANIFEST_FOLDER}")


def parse_vocab_filter(size: int | str) -> int | str:
    text = str(size).strip().lower()
    if text != OPTIMAL and not (text.isascii() and text.isdigit() and len(text) < 13):
        raise InputError(f"{size!r} is not a vocabulary size. Give one such as 32768, or optimal.")
    return text if text == OPTIMAL else int(text)


def _open(
    name: Name, group: str, prefix: str, repo: Repo | None, revision: str | None
) -> MeasuredTokenizer:
    codec = open_codec(name, repo, revision)
    if isinstance(codec, JsonCodec):
        without_word_cache(codec.tokenizer)
    return MeasuredTokenizer(f"{prefix}{name}", prefix + group, codec)


def _groups_of(
    manifests: Sequence[Manifest], is_wanted: Callable[[Name, int | str], bool]
) -> list[tuple[Name, str]]:
    """Pair each wanted tokenizer with the name of each group that it is in.

    A group has one vocabulary size, or else the optimal sizes for one target token count.
    """
    found = [(name, size) for manifest in manifests for name, size in _sizes(manifest)]
    # Languages that were trained on all of their text have different corpus sizes. So the corpus
    # size separates groups only if some language has been trained on several.
    by_size = len({(name.family.of_any_size(), size) for name, size in found}) < len(found)

    def group(name: Name, size: int | str) -> str:
        family = name.family if by_size else name.family.of_any_size()
        return family.pattern(size, lang="*")

    names = {name for name, _ in found}
    members = {(name.lang, group(name, size)): (name, size) for name, size in found}
    # The reference tokenizer meets the target by definition, so it represents its own language.
    for target in (target for manifest in manifests for target in manifest.targets):
        reference, size = target.reference, f"{OPTIMAL}-{target.tokens}"
        if target.reached and isinstance(reference, Name) and reference in names:
            members.setdefault((reference.lang, group(target.name, size)), (reference, size))
    return [(member[0], label) for (_, label), member in members.items() if is_wanted(*member)]


def _sizes(manifest: Manifest) -> Iterator[tuple[Name, int | str]]:
    """Yield each tokenizer with its size as a group names it: `32768`, or `optimal-30000`."""
    for entry in manifest.tokenizers:
        targets = {t.tokens: None for t in manifest.targets if t.reached and t.name == entry.name}
        if not targets or not entry.is_optimal:
            yield entry.name, entry.name.vocab
        yield from ((entry.name, f"{OPTIMAL}-{tokens}") for tokens in targets)
