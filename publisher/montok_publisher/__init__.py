"""Train, validate and publish suites of tokenizers: `train(Job(corpus, "afr_latn"), "suite")`."""

from typing import TYPE_CHECKING

from montok.lazy import importer

if TYPE_CHECKING:
    from montok.corpus import Corpus
    from montok.pipeline import Pipeline
    from montok_publisher.build import build as build_suite
    from montok_publisher.build import train
    from montok_publisher.executors import Dask, Slurm
    from montok_publisher.job import Job
    from montok_publisher.recipe import load_recipe
    from montok_publisher.upload import Destination, publish, publish_model, read_suite, tag_commit
    from montok_publisher.validation import validate_suite

__all__ = [
    "Corpus",
    "Dask",
    "Destination",
    "Job",
    "Pipeline",
    "Slurm",
    "build_suite",
    "load_recipe",
    "publish",
    "publish_model",
    "read_suite",
    "tag_commit",
    "train",
    "validate_suite",
]

_HOMES = {
    "Corpus": "montok.corpus",
    "Dask": "montok_publisher.executors",
    "Destination": "montok_publisher.upload",
    "Job": "montok_publisher.job",
    "Pipeline": "montok.pipeline",
    "Slurm": "montok_publisher.executors",
    "build_suite": "montok_publisher.build:build",
    "load_recipe": "montok_publisher.recipe",
    "publish": "montok_publisher.upload",
    "publish_model": "montok_publisher.upload",
    "read_suite": "montok_publisher.upload",
    "tag_commit": "montok_publisher.upload",
    "train": "montok_publisher.build",
    "validate_suite": "montok_publisher.validation",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __getattr__ = importer(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
