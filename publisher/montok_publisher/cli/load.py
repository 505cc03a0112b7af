"""The commands that list the tokenizers of a suite, fetch one, and export one."""

from typing import Any

import click

import montok
from montok.suites.api import offered, read_manifests
from montok.suites.stores import is_unlisted, with_store
from montok_cards.index import bare_row, index_row
from montok_manifests.manifest import upgrade_note
from montok_publisher.cli.options import corpus_options, option, suite_options, with_corpora
from montok_publisher.cli.reports import print_entries
from montok_publisher.cli.terminal import print_json, run, say, warn


@click.command("list")
@suite_options
@option("--lang LANG", "List only the tokenizers of this language.")
@option("--type TYPE", "List only the tokenizers of this type.")
@option("--json", "Print the rows of the suite's index as JSON.", "as_json")
def list_suite(
    repo: str | None, revision: str | None, lang: str | None, type: str | None, as_json: bool
) -> None:
    """List the tokenizers of a suite, with their scores.

    \b
    Example:
      montok list --repo suite --lang vie_latn
    """
    manifests = read_manifests(lang, repo, revision)
    found = offered(manifests, type)
    if as_json:
        print_json([bare_row(entry) if is_unlisted(entry) else index_row(entry) for entry in found])
    elif found:
        print_entries(found)
    else:
        languages = with_store(repo, revision, lambda store: store.served_languages())
        warn(f"Nothing in the suite matches. Its languages are {', '.join(languages) or 'none'}.")
    if type is None and (note := upgrade_note(manifests)):
        warn(f"Note: {note}")


@click.command()
@click.argument("name")
@option("--out DIR", "The folder to write.", required=True)
@suite_options
@option("--max-length N", "Your model's context length in tokens.  [default: not stated]", type=int)
@option("--derive", "If the suite lacks this BPE size, cut it from a larger one.")
@option("--overwrite", "Replace a different tokenizer in the folder.")
def fetch(name: str, **options: Any) -> None:
    """Write a tokenizer as a folder for AutoTokenizer.from_pretrained.

    NAME is a short name such as bpe_vie_latn_32768, or a full name as `montok list` prints it.

    \b
    Example:
      montok fetch bpe_vie_latn_32768 --repo suite --out tokenizer
    """
    say(f"Wrote {name} to {montok.fetch(name, **options)}")


@click.command()
@click.argument("source")
@option(
    "--to gguf|tiktoken|tokenizers-1",
    "Format to write. gguf is for llama.cpp; tokenizers-1 is a Unigram for tokenizers 1.0.",
    required=True,
)
@option("--out FILE", "File to write. tiktoken adds FILE.json.", required=True)
@option("--corpus CORPUS", "Also compare ids on this text. Repeatable.", multiple=True)
@option("--llama-cpp DIR", "A clone of llama.cpp. Its converter adds the weights to the GGUF file.")
@option("--unchecked", "Write the file without comparing ids.")
@suite_options
@option("--overwrite", "Replace FILE, unless it is part of SOURCE.")
@corpus_options
def export(**options: Any) -> None:
    """Write a tokenizer in the format of llama.cpp or tiktoken.

    SOURCE is a montok name, a tokenizer.json, a model folder or a Hub model id. montok runs the new
    file in its runtime, and keeps the file only if the token ids are the same there. For a GGUF
    file, that check needs llama.cpp's llama-tokenize on the PATH.

    \b
    Examples:
      montok export bpe_hin_deva_32768_78mb_unscaled --repo suite --to gguf --out vocab.gguf
      montok export model --to gguf --llama-cpp llama.cpp --out model.gguf
    """
    exported = run(montok.export, **with_corpora(options))
    say(f"Wrote {' and '.join(map(str, exported.files))}")
    if exported.compared:
        say(f"{exported.compared:,} texts have the same ids in {exported.runtime}.")
