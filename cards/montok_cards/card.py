"""A suite's `README.md`. It has a row for each language and type, never one for each tokenizer."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from montok_cards.escaping import Markdown, code, escape
from montok_cards.index import INDEX_PATH
from montok_manifests.languages import language_name
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import Name
from montok_manifests.sizes import describe_size

CARD_PATH = "README.md"
END_OF_CARD = "<!-- montok rewrites all above this line, and keeps all below it. -->"

_MOST_LISTED = 10

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class _Family:
    """Tokenizers that differ only in vocabulary size and transition."""

    entries: list[Entry]

    @property
    def name(self) -> Name:
        return self.entries[0].name

    @property
    def extremes(self) -> list[Entry]:
        return _first_and_last(self.entries)

    @property
    def ends(self) -> list[Entry]:
        """The smallest and the largest of those that were scored on one and the same text."""
        scored = [entry for entry in self.entries if entry.scores]
        alike = [e for e in scored if e.scores[0].text.sha256 == scored[-1].scores[0].text.sha256]
        return _first_and_last(alike)


def render_card(manifests: Sequence[Manifest]) -> bytes:
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    skipped = [skip for manifest in manifests for skip in manifest.skipped]
    families = _group(entries, lambda entry: (_family_of(entry.name), _recipe_of(entry)))
    environment = Environment(
        loader=PackageLoader("montok_cards"),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        code=code, language=language_name, size=describe_size, listing=_listing, span=_span
    )
    card = environment.get_template("card.md.jinja").render(
        front_matter=Markdown(yaml.safe_dump(_front_matter(entries), sort_keys=False)),
        entries=entries,
        languages=sorted({entry.name.lang for entry in entries}),
        families=[_Family(group) for group in families],
        recipes=_group(entries, _recipe_of),
        corpora=_group(entries, lambda entry: (entry.name.lang, entry.corpus)),
        licenses=_group(entries, lambda entry: entry.license),
        skipped=_group(skipped, lambda skip: (_family_of(skip.name), skip.reason)),
    )
    return f"{card}\n{END_OF_CARD}\n".encode()


def own_notes(card: bytes) -> bytes | None:
    """What a person wrote below a generated card, or None if montok did not write the card."""
    end = re.search(rb"^%s\r?$\n?" % re.escape(END_OF_CARD).encode(), card, re.MULTILINE)
    return card[end.end() :] if end else None


def _front_matter(entries: list[Entry]) -> dict[str, Any]:
    licenses = sorted({entry.license for entry in entries if entry.license})
    return {
        "pretty_name": "montok tokenizers",
        "language": sorted({entry.name.lang[:3] for entry in entries}),
        **({"license": licenses if licenses[1:] else licenses[0]} if licenses else {}),
        "tags": ["montok", "tokenizer", *sorted({entry.name.type for entry in entries})],
        # Without a config, the viewer would take every tokenizer file for data.
        "configs": [
            {"config_name": "default", "data_files": [{"split": "train", "path": INDEX_PATH}]}
        ],
    }


def _family_of(name: Name) -> Hashable:
    return name.lang, name.type, name.size, name.scaling


def _recipe_of(entry: Entry) -> Hashable:
    shared = {key: value for key, value in entry.settings.items() if key != "byte_premium"}
    return entry.name.type, json.dumps(shared, sort_keys=True)


def _group(items: Iterable[T], key: Callable[[T], K]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _first_and_last(items: list[T]) -> list[T]:
    return items[:1] + items[1:][-1:]


def _listing(items: Iterable[object]) -> Markdown:
    distinct = list(dict.fromkeys(map(escape, items)))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return Markdown(", ".join(distinct[:_MOST_LISTED]) + more)


def _span(values: Iterable[float], format: str) -> str:
    return " to ".join(format % value for value in values) or "-"
