"""The `montok` command. These modules parse and print; the work is done in functions elsewhere."""

import logging
from functools import partial
from typing import Any

import click

import montok
from montok_publisher.cli import (
    building,
    extending,
    measuring,
    models,
    publishing,
    reading,
    releasing,
    writing,
)
from montok_publisher.cli.terminal import Notices, warn


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        notices = Notices()
        for package in ("montok", "montok_publisher"):
            logging.getLogger(package).addHandler(notices)
            ctx.call_on_close(partial(logging.getLogger(package).removeHandler, notices))
        try:
            return super().invoke(ctx)
        except montok.MontokError as error:
            warn(f"Error: {error}")
            bad_input = montok.InputError | montok.NotFoundError | montok.MissingExtraError
            ctx.exit(2 if isinstance(error, bad_input) else 1)
        except MemoryError:
            warn("Error: Out of memory. Close other programs, or read less text with --size.")
            ctx.exit(1)


@click.group(
    cls=_Commands,
    commands=[
        writing.train,
        building.build,
        writing.validate,
        writing.card,
        reading.list_suite,
        reading.fetch,
        measuring.show,
        measuring.evaluate,
        measuring.doctor,
        extending.extend,
        models.resize,
        models.bpb,
        publishing.publish,
        releasing.shards,
        releasing.tag,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(montok.__version__)
def main() -> None:
    """Train, validate and load a good tokenizer for every language.

    Exit status: 0 for success, 1 for a failed check or job, 2 for bad input.
    """
