"""The `README.md` of a suite, and that of one tokenizer in a model repo."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from montok_cards import tables
from montok_cards.advice import advice_table, nearest
from montok_cards.front_matter import as_list, split_card, with_metadata, with_text
from montok_cards.index import INDEX_PATH, render_index
from montok_cards.markdown import (
    Markdown,
    code,
    environment,
    escape,
    group,
    listing,
    shortened,
    without_html,
)
from montok_cards.plots import FAIRNESS_PATH, PREMIUMS_PATH, SIZE_CURVE_PATH, render_plots
from montok_manifests.errors import one_line
from montok_manifests.languages import language_name
from montok_manifests.manifest import About, Entry, Manifest
from montok_manifests.tokenizer_types import TYPES

CARD_PATH = "README.md"
END_OF_CARD = "<!-- montok rewrites all above this line, and keeps all below it. -->"
LAYOUT = "<!-- Layout 3 -->"
"""`validate` regenerates a card that has this line, and compares the two.

Raise the number whenever the card's text changes, so that older cards stay valid.
"""

# The Hub refuses a card of over 100 KB. This limit leaves room for the publisher's own notes.
_MOST_BYTES = 95_000
# Levels of detail, tried in order until the card fits: brief tables or not, and their most rows.
_DETAIL = ((False, 10_000), (True, 10_000), (True, 100), (True, 50), (True, 10), (True, 1))
_TITLE = "montok tokenizers"
_HUB = "https://huggingface.co"
_EXAMPLE_VOCAB = 32768  # The card's snippets load the tokenizer that is nearest to this size.


def derived_files(
    manifests: Sequence[Manifest],
    notes: bytes = b"",
    repo: str | None = None,
    published: bytes = b"",
) -> dict[str, bytes]:
    """Return a suite's charts, its index and its dataset card, by their paths.

    `notes` go below the card. `repo` is the suite's name on the Hub, or None for a local folder.
    Metadata that a person added to the `published` card is kept.
    """
    manifests = [manifest.offered for manifest in manifests]
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    skipped = [skip for manifest in manifests for skip in manifest.skipped]
    targets = [target for manifest in manifests for target in manifest.targets]
    grid = [entry for entry in entries if not entry.is_optimal]
    # Without a config, the viewer would take every tokenizer file for data.
    config = {"config_name": "default", "data_files": [{"split": "train", "path": INDEX_PATH}]}
    about = next((m.about for m in manifests if m.about and m.about != About()), About())
    title = shortened(" ".join((about.title or _TITLE).split()), 200)
    theirs, _ = split_card(published)
    configs = [each for each in as_list(theirs.get("configs")) if isinstance(each, dict)]
    metadata = {
        "pretty_name": title if about.title else theirs.get("pretty_name", title),
        **_metadata(entries, [manifest.lang for manifest in manifests], theirs),
        "configs": [config, *(each for each in configs if each.get("config_name") != "default")],
    }
    header = with_metadata(published, metadata)
    plots, types = render_plots(entries, targets), {entry.name.type for entry in entries}
    for brief, most_rows in _DETAIL:
        card = _render(
            "card.md.jinja",
            header,
            entries,
            brief,
            repo=repo,
            url=Markdown(f"{_HUB}/datasets/{repo}"),
            title=title,
            description=without_html(shortened(about.description or "", 3000)),
            size_curve=SIZE_CURVE_PATH in plots and SIZE_CURVE_PATH,
            premiums=PREMIUMS_PATH in plots and PREMIUMS_PATH,
            fairness_plot=FAIRNESS_PATH in plots and FAIRNESS_PATH,
            monolingual=not any(entry.is_shared for entry in entries),
            most_rows=most_rows,
            example=nearest(entries, _EXAMPLE_VOCAB) if entries else None,
            advice=advice_table(entries),
            purposes={type: row.purpose for type, row in TYPES.items() if type in types},
            languages={lang for entry in entries for lang in entry.languages},
            holdings=tables.kinds(grid) if brief else tables.families(grid),
            compression=brief and tables.compression(grid),
            optimal=tables.optimal_sizes([e for e in entries if e.is_optimal], brief),
            targets=tables.targets(targets, brief),
            target=next((target for target in targets if target.reached), None),
            by_settings=group(entries, tables.shared_settings),
            evaluation_texts=not brief and tables.evaluation_texts(entries),
            licenses=group(entries, lambda entry: entry.license),
            skipped=tables.skips(skipped, brief),
            retired=tables.retirements(manifests),
            failures=tables.failures(manifests),
        )
        if len(card) <= _MOST_BYTES:
            break
    return {**plots, INDEX_PATH: render_index(manifests), CARD_PATH: card + notes}


def render_model_card(entry: Entry, repo: str, published: bytes = b"") -> bytes:
    metadata = _metadata([entry], [entry.name.lang], split_card(published)[0])
    return _render(
        "model.md.jinja",
        with_metadata(published, {"library_name": "transformers", **metadata}),
        [entry],
        brief=False,
        repo=repo,
        url=Markdown(f"{_HUB}/{repo}"),
        title=entry.name,
        entry=entry,
        most_rows=1000,
    )


def own_notes(card: bytes) -> bytes | None:
    """Return what a person wrote below a generated card, or None if the card is not montok's."""
    end = re.search(rb"^%s\r?$\n?" % re.escape(END_OF_CARD).encode(), card, re.MULTILINE)
    return card[end.end() :] if end else None


def _metadata(
    entries: Sequence[Entry], langs: Sequence[str], published: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the card's languages, licences and tags, with those that a person has added.

    `langs` are the languages that montok itself may have listed in the `published` metadata.
    """

    def with_additions(key: str, own: list[str], generated: Collection[str]) -> list[Any]:
        theirs = as_list(published.get(key))
        items = own + [item for item in theirs if item not in [*own, *generated]]
        # If only the order would change, the person's order is kept.
        return theirs if sorted(map(str, items)) == sorted(map(str, theirs)) else items

    languages = sorted({lang[:3] for entry in entries for lang in entry.languages})
    metadata: dict[str, Any] = {
        "language": with_additions("language", languages, [lang[:3] for lang in langs])
    }
    if licenses := sorted({entry.license for entry in entries if entry.license}):
        metadata["license"] = licenses if licenses[1:] else licenses[0]
    tags = ["montok", "tokenizer", *sorted({entry.name.type for entry in entries})]
    metadata["tags"] = with_additions("tags", tags, TYPES)
    if "other" in (licenses or as_list(published.get("license"))):
        # The Hub requires a name beside the licence id `other`.
        metadata["license_name"] = published.get("license_name", "other")
    return metadata


def _render(
    template: str, header: bytes, entries: Sequence[Entry], brief: bool, **values: object
) -> bytes:
    """Fill in a template, and put the front matter of the card `header` above it.

    The template gets `values`, and the tables of `entries` that both kinds of card show.
    """
    text = _MARKDOWN.get_template(template).render(
        values,
        entries=entries,
        brief=brief,
        roles=tables.roles(entries),
        fairness=tables.fairness(entries),
        by_language=tables.by_language(entries),
        corpora=tables.corpora(entries, brief),
        cleaning=tables.cleaning(entries),
        findings=tables.findings(entries),
    )
    return with_text(header, f"{text}\n{LAYOUT}\n{END_OF_CARD}\n")


def _literal(value: object) -> Markdown:
    """Write a string literal for a Python snippet, in which Markdown's escapes do not apply."""
    return Markdown(json.dumps(str(value)))


def _bibtex(value: object) -> Markdown:
    """Escape the value of a BibTeX field."""
    text = re.sub(r"[\\{}]", "", one_line(str(value)))
    return Markdown(re.sub("[&%$#_]", r"\\\g<0>", text))


_MARKDOWN = environment(escape)
_MARKDOWN.globals["setting_labels"] = tables.SETTING_LABELS
_MARKDOWN.filters.update(
    code=code, language=language_name, listing=listing, shortened=shortened, literal=_literal
)
_MARKDOWN.filters.update(bibtex=_bibtex, bibtex_key=lambda repo: re.sub(r"[\W_]+", "-", repo))
