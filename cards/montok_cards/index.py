"""`index.jsonl`: one flat row for each tokenizer, for `datasets` and the Hub's viewer."""

import json
from collections.abc import Iterable
from typing import Any

from montok_manifests.languages import language_name
from montok_manifests.manifest import Entry, Manifest, name_fields

INDEX_PATH = "index.jsonl"


def bare_row(entry: Entry) -> dict[str, Any]:
    """The columns that a name and a path give, which is all there is without a manifest."""
    file = entry.files[0]
    return name_fields(entry.name) | {
        "language": language_name(entry.name.lang),
        "path": file.path,
        "bytes": file.bytes,
    }


def index_row(entry: Entry) -> dict[str, Any]:
    score = next(iter(entry.scores), None)
    return bare_row(entry) | {
        "sha256": entry.files[0].sha256,
        "corpus_bytes": entry.corpus.bytes,
        "scored_on": score and score.scored_on,
        "tokens": score and score.tokens,
        "fertility": score and score.fertility,
        "bytes_per_token": score and score.bytes_per_token,
    }


def render_index(manifests: Iterable[Manifest]) -> bytes:
    rows = (index_row(entry) for manifest in manifests for entry in manifest.tokenizers)
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
