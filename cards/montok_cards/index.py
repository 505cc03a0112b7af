"""`index.jsonl`: one flat row for each tokenizer, for `datasets` and the Hub's viewer."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from montok_manifests.errors import InputError
from montok_manifests.languages import language_name
from montok_manifests.manifest import Entry, File, Manifest, Score, Text, Unknown, name_fields
from montok_manifests.records import from_json

INDEX_PATH = "index.jsonl"


def render_index(manifests: Iterable[Manifest]) -> bytes:
    rows: list[dict[str, Any]] = []
    for manifest in manifests:
        rows += map(index_row, manifest.offered.tokenizers)
        rows += (_unknown_row(entry, manifest.lang) for entry in manifest.unknown_in("tokenizers"))
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def index_matches(content: bytes, manifests: Sequence[Manifest]) -> bool:
    """Whether an index says what the manifests do, in the rows and columns that are known."""
    unknown = {entry.name for manifest in manifests for entry in manifest.unknown}
    wanted = [index_row(entry) for m in manifests for entry in m.offered.tokenizers]
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        # Line by line: git may check the index out with other line endings.
        rows = (row for row in map(json.loads, content.splitlines()) if row["name"] not in unknown)
        return all(own.items() <= row.items() for own, row in zip(wanted, rows, strict=True))
    return False


def index_row(entry: Entry) -> dict[str, Any]:
    return _row(name_fields(entry.name), entry.files[0], entry.corpus, entry.scores)


def bare_row(entry: Entry) -> dict[str, Any]:
    """The columns that a name and a path give, which is all there is without a manifest."""
    return dict(takewhile(lambda column: column[0] != "sha256", index_row(entry).items()))


@dataclass(frozen=True)
class _Measures:
    corpus: Text | None = None
    scores: tuple[Score, ...] = ()


def _unknown_row(entry: Unknown, lang: str) -> dict[str, Any]:
    """The same columns, with null for what cannot be read."""
    measures, file = _Measures(), next(iter(entry.files), None)
    with suppress(InputError):
        measures = from_json(_Measures, entry.values)
    name = {key: entry.values.get(key) for key in ("name", *Entry.derived_keys)} | {"lang": lang}
    return _row(name, file, measures.corpus, measures.scores)


def _row(
    name: dict[str, Any], file: File | None, corpus: Text | None, scores: Sequence[Score]
) -> dict[str, Any]:
    score = next(iter(scores), None)
    return name | {
        "language": language_name(name["lang"]),
        "path": file and file.path,
        "bytes": file and file.bytes,
        "sha256": file and file.sha256,
        "corpus_bytes": corpus and corpus.bytes,
        "scored_on": score and score.scored_on,
        "tokens": score and score.tokens,
        "fertility": score and score.fertility,
        "bytes_per_token": score and score.bytes_per_token,
    }
