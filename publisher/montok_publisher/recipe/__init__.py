"""Recipes: one YAML file that says what a whole suite holds. docs/recipes.md lists the keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError
from montok_publisher.job import Job
from montok_publisher.recipe.document import read_document, with_overrides
from montok_publisher.recipe.jobs import all_jobs

with needs_extra("train"):
    from montok_publisher.recipe.schema import checked


@dataclass(frozen=True)
class Recipe:
    document: dict[str, Any]
    """The recipe after its overrides, with every shorthand written out."""
    jobs: list[Job]
    has_all_languages: bool
    """False if an override changed the languages, and so may have left some out."""


def load_recipe(path: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read and check a recipe. `overrides` are `key=value`, as in `tokenizers.bpe.vocab=8192`."""
    original = read_document(Path(path))
    document = with_overrides(original, overrides)
    has_all_languages = document.get("languages") == original.get("languages")
    try:
        document = checked(document)
        return Recipe(document, all_jobs(document, has_all_languages), has_all_languages)
    except InputError as error:
        raise InputError(f"{path}{' with its overrides' * bool(overrides)}: {error}") from None
