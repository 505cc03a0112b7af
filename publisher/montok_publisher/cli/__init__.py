"""The `montok` command. These modules parse and print; the work is done in functions elsewhere."""

from typing import Any

import click

import montok
from montok_publisher.cli import reading, writing
from montok_publisher.cli.terminal import warn


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except montok.MontokError as error:
            warn(f"Error: {error}")
            bad_input = montok.InputError | montok.NotFoundError | montok.MissingExtraError
            ctx.exit(2 if isinstance(error, bad_input) else 1)
        except MemoryError:
            warn("Error: Out of memory. Read less of the corpus with --size.")
            ctx.exit(1)


@click.group(
    cls=_Commands,
    commands=[writing.train, writing.validate, writing.card, reading.list_suite, reading.fetch],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(montok.__version__)
def main() -> None:
    """Train, validate and load a good tokenizer for every language.

    Exit status: 0 for success, 1 for a failed check or job, 2 for bad input.
    """
