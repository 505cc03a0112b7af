"""The `README.md` of a suite, and that of one tokenizer in a model repo."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import yaml

from montok_cards import tables
from montok_cards.index import INDEX_PATH, render_index
from montok_cards.markdown import Markdown, code, environment, escape, group, listing, shortened
from montok_cards.plots import PREMIUMS_PATH, SIZE_CURVE_PATH, render_plots
from montok_manifests.languages import language_name
from montok_manifests.manifest import About, Entry, Manifest

CARD_PATH = "README.md"
END_OF_CARD = "<!-- montok rewrites all above this line, and keeps all below it. -->"

# The Hub refuses a large card. This keeps below 100 KB, with room for a person's notes.
_MOST_BYTES = 95_000
# Whether the tables are brief, and the most rows in each. The first that fits is taken.
_DETAIL = ((False, 10_000), (True, 10_000), (True, 100), (True, 50), (True, 10), (True, 1))


def derived_files(
    manifests: Sequence[Manifest], notes: bytes = b"", repo: str | None = None
) -> dict[str, bytes]:
    """By path: the plots, the index, and the card with a person's `notes` below it."""
    plots = render_plots(manifests)
    card = render_card(manifests, repo, plots) + notes
    return {**plots, INDEX_PATH: render_index(manifests), CARD_PATH: card}


def render_card(
    manifests: Sequence[Manifest], repo: str | None = None, plots: Collection[str] = ()
) -> bytes:
    """A dataset card that shows the `plots` at those paths.

    `repo` is the suite's name on the Hub; without it, it is in a folder.
    """
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    skipped = [skip for manifest in manifests for skip in manifest.skipped]
    targets = [target for manifest in manifests for target in manifest.targets]
    grid = [entry for entry in entries if not tables.is_optimal(entry)]
    # Without a config, the viewer would take every tokenizer file for data.
    config = {"config_name": "default", "data_files": [{"split": "train", "path": INDEX_PATH}]}
    about = next((m.about for m in manifests if m.about and m.about != About()), About())
    title = shortened(" ".join((about.title or "montok tokenizers").split()), 200)
    for brief, most_rows in _DETAIL:
        card = _render(
            "card.md.jinja",
            {"pretty_name": title, **_metadata(entries), "configs": [config]},
            repo=repo,
            title=title,
            description=shortened(" ".join((about.description or "").split()), 3000),
            size_curve=SIZE_CURVE_PATH in plots and SIZE_CURVE_PATH,
            premiums=PREMIUMS_PATH in plots and PREMIUMS_PATH,
            brief=brief,
            most_rows=most_rows,
            entries=entries,
            unknown=[entry for manifest in manifests for entry in manifest.unknown],
            languages={entry.name.lang for entry in entries},
            holdings=tables.kinds(grid) if brief else tables.families(grid),
            fertilities=brief and tables.fertilities(grid),
            optimal=tables.optimal_sizes(list(filter(tables.is_optimal, entries)), brief),
            targets=tables.targets(targets, brief),
            target=next((target for target in targets if target.reached), None),
            by_settings=group(entries, tables.shared_settings),
            corpora=tables.corpora(entries, brief),
            licenses=group(entries, lambda entry: entry.license),
            skipped=tables.skips(skipped, brief),
            failures=tables.failures(manifests),
        )
        if len(card) <= _MOST_BYTES:
            break
    return card


def render_model_card(entry: Entry, repo: str) -> bytes:
    metadata = {"library_name": "transformers", **_metadata([entry])}
    corpora = tables.corpora([entry], brief=False)
    return _render("model.md.jinja", metadata, repo=repo, entry=entry, corpora=corpora)


def own_notes(card: bytes) -> bytes | None:
    """What a person wrote below a generated card, or None if montok did not write the card."""
    end = re.search(rb"^%s\r?$\n?" % re.escape(END_OF_CARD).encode(), card, re.MULTILINE)
    return card[end.end() :] if end else None


def _metadata(entries: list[Entry]) -> dict[str, Any]:
    licenses = sorted({entry.license for entry in entries if entry.license})
    return {
        "language": sorted({entry.name.lang[:3] for entry in entries}),
        **({"license": licenses if licenses[1:] else licenses[0]} if licenses else {}),
        "tags": ["montok", "tokenizer", *sorted({entry.name.type for entry in entries})],
    }


def _render(template: str, metadata: dict[str, Any], **values: object) -> bytes:
    front_matter = Markdown(yaml.safe_dump(metadata, sort_keys=False))
    card = _MARKDOWN.get_template(template).render(front_matter=front_matter, **values)
    return f"{card}\n{END_OF_CARD}\n".encode()


def _literal(value: object) -> Markdown:
    """A string in a Python snippet, where a backslash before `_` would not be Markdown's."""
    return Markdown(json.dumps(str(value)))


_MARKDOWN = environment(escape)
_MARKDOWN.globals["setting_labels"] = tables.SETTING_LABELS
_MARKDOWN.filters.update(
    code=code, language=language_name, listing=listing, shortened=shortened, literal=_literal
)
