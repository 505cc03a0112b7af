"""Results as files to share: where they may be written, CSV, and names without local folders."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast

from montok.evaluation.results import EvaluationReport, Result
from montok.formats.transformers_folder import MAIN_FILES
from montok.runtime.files import check_writable, write_together
from montok_manifests.errors import InputError, MontokError, one_line

T = TypeVar("T")


def output_path(path: str | Path, *suffixes: str) -> Path:
    """Check an output file before the work. Its suffix keeps a slip from replacing a tokenizer."""
    file, flag = Path(os.path.expanduser(path)), f"--{suffixes[0][1:]}"
    if file.suffix.lower() not in suffixes or os.path.isdir(file):
        raise InputError(
            f"{str(path)!r} cannot be the file of {flag}. Give a name that ends in {suffixes[0]}."
        )
    try:
        check_writable(file.parent, flag)
    except MontokError as error:
        raise InputError(str(error)) from None
    return file


def csv_path(path: str | Path) -> Path:
    """A corpus may be a CSV file too, so only a file of earlier results may be replaced."""
    file = output_path(path, ".csv")
    if file.is_file():
        with file.open("rb") as earlier:
            start = earlier.read(20).removeprefix(b"\xef\xbb\xbf")
        if start and not start.startswith(b"tokenizer,corpus,"):
            raise InputError(f"{file} holds no results, and would be lost. Choose another --csv.")
    return file


def render_csv(report: EvaluationReport) -> bytes:
    """A row for each result, in UTF-8, with those fields of its JSON that hold one value."""
    rows, text = list(map(_row, without_folders(report).results)), io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def write_csv(report: EvaluationReport, file: Path) -> Path:
    write_together(file.parent, {file.name: render_csv(report)}, flag="--csv")
    return file


def _row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = asdict(result) | {"signature": str(result.signature)}
    del row["tokens_by_script"], row["size_curve"]
    intervals = {"premium_gini": row.pop("premium_gini_interval")}
    for key in ("comparison", "premium"):
        compared = row[key] or {}
        row[key], row[f"{key}_against"] = compared.get("ratio"), compared.get("against")
        intervals[key] = compared.get("interval")
    for key, interval in intervals.items():
        row[f"{key}_low"], row[f"{key}_high"] = interval or (None, None)
    return {key: _as_text(value) if isinstance(value, str) else value for key, value in row.items()}


def _as_text(name: str) -> str:
    """Quote a name that starts like a formula, which a spreadsheet would run."""
    return "'" * name.startswith(("=", "+", "-", "@")) + one_line(name)


def without_folders(report: EvaluationReport) -> EvaluationReport:
    """Shorten the local paths in a report that is to be shared."""
    labels = ((r.tokenizer, r.family, r.corpus, r.parallel) for r in report.results)
    return _renamed(report, short_names(label for own in labels for label in own if label))


def short_names(labels: Iterable[str]) -> dict[str, str]:
    """Cut each path that leaves the working folder to the shortest end that no other label has."""
    paths = {label: PurePath(label).parts for label in labels}
    names = {label: label for label in paths}
    for label, parts in paths.items():
        if parts[1:] and (PurePath(label).is_absolute() or parts[0].startswith(("~", ".."))):
            others = [other for other in paths.values() if other != parts]
            lengths = range(1 + (parts[-1] in MAIN_FILES), len(parts))
            unique = (n for n in lengths if all(other[-n:] != parts[-n:] for other in others))
            names[label] = "/".join(parts[-next(unique, len(parts) - 1) :])
    return names


def _renamed(value: T, names: Mapping[str, str]) -> T:
    """Replace each string that is a key of `names`, all through dataclasses and tuples."""
    if isinstance(value, tuple):
        return cast(T, tuple(_renamed(item, names) for item in value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{key: _renamed(own, names) for key, own in vars(value).items()})
    return cast(T, names.get(value, value)) if isinstance(value, str) else value
