"""The files that `eval` writes: where they may go, and results as CSV."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from montok.evaluation.results import Result
from montok.runtime.files import created_on_trial, write_together
from montok_manifests.errors import InputError, one_line

_LISTS = ("tokens_by_script", "size_curve")


def output_path(path: str | Path, *suffixes: str) -> Path:
    """Only a file of that kind is ever replaced: a slip must not cost a tokenizer."""
    file, flag = Path(os.path.expanduser(path)), f"--{suffixes[0][1:]}"
    if file.suffix.lower() not in suffixes or os.path.isdir(file):
        raise InputError(
            f"{str(path)!r} cannot be the file of {flag}. Give a name that ends in {suffixes[0]}."
        )
    try:  # Now, and not after a long run.
        with created_on_trial(file.parent), tempfile.TemporaryDirectory(dir=file.parent) as trial:
            Path(trial, file.name).touch()
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another {flag}.") from None
    return file


def csv_path(path: str | Path) -> Path:
    """A corpus may be a CSV file too, so only earlier results are replaced."""
    file = output_path(path, ".csv")
    if file.is_file():
        with file.open("rb") as earlier:
            start = earlier.read(20).removeprefix(b"\xef\xbb\xbf")
        if start and not start.startswith(b"tokenizer,corpus,"):
            raise InputError(f"{file} holds no results, and would be lost. Choose another --csv.")
    return file


def render_csv(results: Iterable[Result]) -> str:
    """A row for each result, with the fields of its JSON that hold one value."""
    rows, text = list(map(_row, results)), io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_csv(results: Iterable[Result], path: str | Path) -> Path:
    file = csv_path(path)
    write_together(file.parent, {file.name: render_csv(results).encode()}, flag="--csv")
    return file


def _row(result: Result) -> dict[str, Any]:
    row = {key: value for key, value in asdict(result).items() if key not in _LISTS}
    row["signature"] = str(result.signature)
    intervals = {"premium_gini": row.pop("premium_gini_interval")}
    for key in ("comparison", "premium"):
        compared = row[key] or {}
        row[key], row[f"{key}_against"] = compared.get("ratio"), compared.get("against")
        intervals[key] = compared.get("interval")
    for key, interval in intervals.items():
        row[f"{key}_low"], row[f"{key}_high"] = interval or (None, None)
    return {key: _as_text(value) if isinstance(value, str) else value for key, value in row.items()}


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" * name.startswith(("=", "+", "-", "@")) + one_line(name)
