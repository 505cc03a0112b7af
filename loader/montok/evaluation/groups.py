"""Which of a suite's tokenizers are compared with each other across languages."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from montok_manifests.errors import InputError
from montok_manifests.languages import is_multilingual
from montok_manifests.manifest import Manifest
from montok_manifests.names import Name, parse_path

OPTIMAL = "optimal"


class SuiteFilter(NamedTuple):
    """Each part lets all through if it is empty."""

    langs: Collection[str] = ()
    types: Collection[str] = ()
    sizes: Collection[int | str] = ()
    """Of the vocabulary: numbers, or `OPTIMAL`."""

    def admits(self, name: Name, size: int | str) -> bool:
        in_language = not self.langs or name.lang in self.langs or is_multilingual(name.lang)
        of_size = not self.sizes or (size if isinstance(size, int) else OPTIMAL) in self.sizes
        return in_language and of_size and (not self.types or name.type in self.types)


def parse_vocab_filter(size: int | str) -> int | str:
    text = str(size).strip().lower()
    if text != OPTIMAL and not (text.isascii() and text.isdigit() and len(text) < 13):
        raise InputError(f"{size!r} is not a vocabulary size. Give one such as 32768, or optimal.")
    return text if text == OPTIMAL else int(text)


def groups_of(manifests: Sequence[Manifest], wanted: SuiteFilter) -> list[tuple[Name, str]]:
    """Each tokenizer with the name of its group, once for each group that it is in.

    A group has one size of vocabulary, or else the optimal sizes for one token count.
    """
    found = [(name, size) for manifest in manifests for name, size in _sizes(manifest)]
    # Where each language was trained on all the text there was, sizes differ within one group.
    by_size = len({(name.family.of_any_size(), size) for name, size in found}) < len(found)

    def group(name: Name, size: int | str) -> str:
        family = name.family if by_size else name.family.of_any_size()
        return family.pattern(size, lang="*")

    members = {(name.lang, group(name, size)): (name, size) for name, size in found}
    # A reference tokenizer has its target's count by definition, so it stands for its language.
    for target in (target for manifest in manifests for target in manifest.targets):
        if target.reached and isinstance(reference := target.reference, Name):
            size = _optimal(target.tokens)
            if any(name == reference for name, _ in found):
                members.setdefault((reference.lang, group(target.name, size)), (reference, size))
    return [(member[0], label) for (_, label), member in members.items() if wanted.admits(*member)]


def _sizes(manifest: Manifest) -> Iterator[tuple[Name, int | str]]:
    chosen = dict.fromkeys((t.name, _optimal(t.tokens)) for t in manifest.targets if t.reached)
    for entry in manifest.tokenizers:
        own = [(name, size) for name, size in chosen if name == entry.name]
        if not own or not parse_path(entry.files[0].path)[1]:
            yield entry.name, entry.name.vocab
        yield from own


def _optimal(tokens: int) -> str:
    return f"{OPTIMAL}-{tokens}"
