"""Commands that read a suite."""

import json
from typing import Any

import click

import montok
from montok.corpus import Corpus
from montok.formats.transformers_folder import DEFAULT_MAX_LENGTH
from montok.suites.catalog import entries, manifests_in
from montok.suites.stores import BareStore, Store, with_store
from montok_cards.index import bare_row, index_row
from montok_manifests.manifest import upgrade_note
from montok_publisher.cli.options import corpus_options, suite_options, take_reading
from montok_publisher.cli.terminal import print_entries, say, showing_progress, warn


@click.command("list")
@suite_options
@click.option("--lang", metavar="LANG", help="Only this language.")
@click.option("--type", metavar="TYPE", help="Only this type.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows of the index.")
def list_suite(
    repo: str | None, revision: str | None, lang: str | None, type: str | None, as_json: bool
) -> None:
    """List the tokenizers of a suite, with their scores.

    \b
    Example:
      montok list --repo suite --lang vie_latn
    """

    def show(store: Store) -> None:
        found = entries(store, type, lang)
        if as_json:
            row = bare_row if isinstance(store, BareStore) else index_row
            click.echo(json.dumps([row(entry) for entry in found], indent=2))
        elif found:
            print_entries(found)
        else:
            languages = ", ".join(store.languages()) or "none"
            warn(f"Nothing in {store} matches. Its languages are {languages}.")
        if type is None and (note := upgrade_note(manifests_in(store, lang))):
            warn(f"Note: {note}")

    with_store(repo, revision, show)


@click.command()
@click.argument("name")
@click.option("--out", metavar="DIR", required=True, help="The folder to write.")
@suite_options
@click.option("--max-length", default=DEFAULT_MAX_LENGTH, help="The model's context, in tokens.")
@click.option("--derive", is_flag=True, help="Cut a BPE size that is missing from a larger one.")
@click.option("--overwrite", is_flag=True, help="Replace another tokenizer in that folder.")
def fetch(name: str, out: str, **options: Any) -> None:
    """Write a tokenizer as a folder for AutoTokenizer.from_pretrained.

    NAME is a whole name, as `montok list` prints it.

    \b
    Example:
      montok fetch bpe_vie_latn_32768_78mb_unscaled --repo suite --out tokenizer
    """
    folder = montok.fetch(name, out, **options)
    say(f"Wrote {name} to {folder}")


@click.command()
@click.argument("source")
@click.option(
    "--to",
    metavar="gguf|tiktoken|tokenizers-1",
    required=True,
    help="gguf is for llama.cpp. tokenizers-1 rewrites a Unigram for tokenizers 1.0.",
)
@click.option("--out", metavar="FILE", required=True, help="For tiktoken, also FILE.json.")
@click.option("--corpus", metavar="CORPUS", multiple=True, help="More text to compare ids on.")
@click.option("--llama-cpp", metavar="DIR", help="A clone of llama.cpp, to convert the weights.")
@suite_options
@click.option("--overwrite", is_flag=True, help="Replace a file of that name.")
@corpus_options
def export(source: str, corpus: tuple[str, ...], **options: Any) -> None:
    """Write a tokenizer for llama.cpp or tiktoken, if it has the same ids there.

    SOURCE is a montok name, a tokenizer.json, a model folder or a Hub model id. Where the runtime
    is installed, its ids are compared before the file is kept.

    \b
    Examples:
      montok export bpe_hin_deva_32768_78mb_unscaled --repo suite --to gguf --out vocab.gguf
      montok export model --to gguf --llama-cpp llama.cpp --out model.gguf
    """
    reading = take_reading(options)
    text = Corpus(corpus, **reading) if corpus else None
    with showing_progress() as progress:
        exported = montok.export(source, corpus=text, progress=progress, **options)
    say(f"Wrote {' and '.join(map(str, exported.files))}")
    if exported.compared:
        say(f"{exported.compared:,} texts have the same ids in {exported.runtime}.")
