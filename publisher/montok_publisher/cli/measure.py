"""The commands that measure and inspect a tokenizer: `eval`, `doctor`, `vocab` and `show`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import click

from montok.corpus import Corpus, EvalCorpus
from montok.evaluation import api, outputs
from montok.evaluation.codec import open_codec
from montok.evaluation.results import DEFAULT_CONTEXT, Diagnosis
from montok.runtime.shell import command_line
from montok_cards.markdown import grouped
from montok_manifests.names import parse_size
from montok_publisher.cli import options as shared
from montok_publisher.cli import reports
from montok_publisher.cli.options import listed, option, take_reading, with_corpora
from montok_publisher.cli.terminal import print_json, run, say, warn


class _ManyCorpora(click.Command):
    """Lets `--corpus a b` mean `--corpus a --corpus b`, so that a shell's globs work."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        last_option = ""
        for argument in args:
            if argument.startswith("-"):
                last_option = argument.partition("=")[0]
            elif last_option == "--corpus" != expanded[-1]:
                expanded.append("--corpus")
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


@click.command("eval", cls=_ManyCorpora)
@click.argument("tokenizers", metavar="TOKENIZER...", nargs=-1)
@option(
    "--corpus CORPUS...",
    "Text to measure on. Each corpus is scored separately, and so is each language of a folder "
    "with files such as eng_latn.txt.",
    multiple=True,
    required=True,
)
@option("--context N", "Context window to report, in tokens.", default=DEFAULT_CONTEXT)
@option(
    "--reference LANG",
    "Language that premiums are relative to.  [default: eng_latn, or else the first]",
)
@listed("--lang LANG,...", "Measure only these languages.", keyword="langs")
@listed("--type TYPE,...", "From a suite, measure only these types.")
@listed("--vocab N,...", "From a suite, measure only these sizes, or the optimal ones.")
@option("--size 10mb", "Read at most this much of each text.  [default: all]")
@option("--max-documents N", "Read at most this many documents of each text.", type=int)
@option(
    "--probe WORD", "Show how each tokenizer splits this word. Repeatable.", "probes", multiple=True
)
@shared.suite_options
@shared.json_option
@option("--markdown", "Print the tables as Markdown.")
@option("--full", "Print tables for every language, even for many.")
@option(
    "--csv [FILE]", "Write the results as CSV, to FILE or stdout.", is_flag=False, flag_value="-"
)
@option("--html FILE", "Also write a page with charts, findings and samples.")
@shared.corpus_options
def evaluate(as_json: bool, markdown: bool, full: bool, csv: str | None, **options: Any) -> None:
    """Compare how many tokens tokenizers take for a text.

    A TOKENIZER is a montok name, a tokenizer.json, a SentencePiece .model, a model folder or a Hub
    model id. Give a suite's folder, or only --repo, to score each of the suite's tokenizers on its
    own language.

    \b
    Examples:
      montok eval openai-community/gpt2 ours.json --corpus bengali.txt --html report.html
      montok eval openai-community/gpt2 suite --corpus flores --lang ben_beng,eng_latn
      montok eval suite --vocab 32768,optimal --corpus flores/devtest --csv scores.csv
    """
    from montok.evaluation.page import page_path, write_page  # Jinja is slow to import.

    if not options["tokenizers"] and not options["repo"]:
        raise click.UsageError("Give a TOKENIZER before --corpus, or a whole suite with --repo.")
    if as_json + markdown + (csv == "-") > 1:
        raise click.UsageError("Only one of --json, --markdown and --csv can print to stdout.")
    corpora, html, reading = options.pop("corpus"), options.pop("html"), take_reading(options)
    table = None if csv is None or csv == "-" else outputs.csv_path(csv)
    page = None if html is None else page_path(html)
    kind = EvalCorpus if corpora[1:] else Corpus  # An option need not suit each of several corpora.
    texts = [kind(corpus, **reading) for corpus in corpora]
    report = run(api.build_report, corpora=texts, details=page is not None, **options)
    if as_json:
        print_json(list(map(asdict, report.results)))
    elif csv == "-":
        click.echo(outputs.render_csv(report), nl=False)  # As UTF-8, whatever the code page.
    elif markdown:
        reports.print_markdown(report, full)
    else:
        reports.print_results(report, full)
    if table:
        warn(f"Wrote {outputs.write_csv(report, table)}")
    if page:
        warn(f"Wrote {write_page(report, page)}")


@click.command(cls=_ManyCorpora)
@click.argument("tokenizer")
@option("--corpus CORPUS...", "Text to diagnose on, read as one.", multiple=True, required=True)
@shared.size_option
@shared.suite_options
@shared.json_option
@shared.corpus_options
def doctor(size: str | None, as_json: bool, **options: Any) -> None:
    """Find why a tokenizer is bad for a text, and how to fix it.

    TOKENIZER is a montok name, a tokenizer.json, a SentencePiece .model, a model folder or a Hub
    model id. Findings are ranked by the tokens that they cost. The exit status is 1 if any
    finding is an error.

    \b
    Examples:
      montok doctor openai-community/gpt2 --corpus ben_beng.txt --size 10mb
      montok doctor bpe_ben_beng_32768_14mb_unscaled --repo suite --corpus dev.txt
    """
    options = with_corpora(options)
    diagnosis = run(api.diagnose, max_bytes=None if size is None else parse_size(size), **options)
    if as_json:
        print_json(asdict(diagnosis))
    else:
        reports.print_diagnosis(diagnosis)
        commands = [f"  montok {command_line(c)}" for c in _next_commands(diagnosis, **options)]
        if commands:
            say("", "Next, with a large text in this language:", *commands)
    if not diagnosis.passed:
        click.get_current_context().exit(1)


def _next_commands(
    diagnosis: Diagnosis, tokenizer: str, corpus: Corpus, **suite: str | None
) -> Iterator[list[str]]:
    """Write out the commands that the fixes advise, using the arguments of this run."""
    serious = (finding for finding in diagnosis.findings if finding.severity != "info")
    called_for = dict.fromkeys(command for finding in serious for command in finding.commands)
    for name, commands in grouped(called_for, lambda command: command.name).items():
        flags = [*corpus.flags, *(flag for command in commands for flag in command.flags)]
        if name == "train":
            lang = diagnosis.lang or "LANG"
            yield [name, *corpus.addresses, *flags, "--lang", lang, "--out", "suite"]
        else:
            given = [*sorted(suite.items()), *(("corpus", each) for each in corpus.addresses)]
            words = [word for key, value in given if value for word in (f"--{key}", value)]
            yield [name, tokenizer, *words, *flags, "--add", "8000", "--out", "extended"]


@click.command(cls=_ManyCorpora)
@click.argument("tokenizer")
@option(
    "--corpus CORPUS...",
    "Also find the tokens that this text never uses, or uses in only one document.",
    multiple=True,
)
@option("--lang LANG", "Language whose script the tokens should be in.  [default: the tokenizer's]")
@shared.size_option
@shared.suite_options
@shared.json_option
@option("--html FILE", "Also write a page on which to search the tokens.")
@shared.corpus_options
def vocab(as_json: bool, **options: Any) -> None:
    """Show what a vocabulary holds, and find its suspicious tokens.

    TOKENIZER is a montok name, a tokenizer.json, a SentencePiece .model, a model folder or a Hub
    model id. The report lists tokens that are partial characters, unreachable, unused, from one
    document, of another script, mojibake, or shaped like an address, a key or an identifier.

    \b
    Examples:
      montok vocab openai-community/gpt2 --corpus english.txt
      montok vocab bpe_ben_beng_32768 --repo suite --html vocab.html
    """
    report = run(api.inspect_vocab, **with_corpora(options))
    if as_json:
        click.echo(json.dumps(asdict(report)))
    else:
        reports.print_vocabulary(report)
    if options["html"]:
        warn(f"Wrote {options['html']}")


@click.command()
@click.argument("tokenizers", metavar="TOKENIZER...", nargs=-1, required=True)
@option("--text TEXT", "The text to encode.", required=True)
@shared.suite_options
@shared.json_option
def show(tokenizers: Sequence[str], text: str, as_json: bool, **suite: Any) -> None:
    """Show how tokenizers split a text.

    A TOKENIZER is a montok name, a tokenizer.json, a SentencePiece .model, a model folder or a Hub
    model id. Tokens that split a grapheme are shown as one piece, followed by their count as a
    superscript.

    \b
    Example:
      montok show openai-community/gpt2 ours.json --text "Xin chào"
    """
    codecs = [open_codec(spec, **suite) for spec in tokenizers]
    rows = [(codec.file.label, codec.segments(text)) for codec in codecs]
    if as_json:
        print_json([{"tokenizer": name, "segments": list(map(asdict, row))} for name, row in rows])
    else:
        reports.print_segments(rows)
