"""The `montok` command. These modules parse and print; the work is done in functions elsewhere."""

import atexit
import gc
import sys
from typing import Any

import click

import montok
from montok.text.backtracking import explaining_panics
from montok_publisher.cli import choose, extend, load, measure, publish, suite, train, warm
from montok_publisher.cli.interrupts import ending_on_ctrl_c
from montok_publisher.cli.terminal import print_in_utf8, printing_notices, warn

_SECTIONS: dict[str, list[click.Command]] = {
    "Train": [train.train, suite.build, suite.validate, suite.card],
    "Load": [load.list_suite, load.fetch, load.export],
    "Measure": [measure.show, measure.evaluate, measure.doctor, measure.vocab, choose.choose],
    "Adapt a model": [warm.adapt, extend.extend, extend.trim, extend.resize, warm.warm, warm.bpb],
    "Publish": [publish.publish, publish.shards, publish.tag, publish.retire],
}
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the whole process. A program that embeds the commands calls `main`."""
        print_in_utf8()
        with ending_on_ctrl_c():
            return super().__call__(*arguments, **options)

    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows click would expand *, ~ and $NAME even in quotes, as in a regular expression.
        options["windows_expand_args"] = False
        # A vocabulary is many small objects without reference cycles. With its default threshold,
        # the garbage collector would spend a tenth of a run scanning them.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        return super().main(*arguments, **options)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by task, each with its whole first sentence, which click would cut."""
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            rows = [(f"{c.name:{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_panics(), printing_notices():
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
    commands=[command for section in _SECTIONS.values() for command in section],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(montok.__version__)
def main() -> None:
    """Train, validate and load a good tokenizer for every language.

    \b
    Examples:
      montok train kaz_cyrl.txt --lang kaz_cyrl --out suite
      montok publish suite --repo org/name

    Run `montok COMMAND --help` to see a command's options.

    Exit status: 0 for success, 1 for a failed check or job, 2 for bad input.
    """
