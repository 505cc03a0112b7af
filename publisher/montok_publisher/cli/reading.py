"""Commands that read a suite."""

import json

import click

import montok
from montok.catalog import entries
from montok.pretrained import DEFAULT_MAX_LENGTH
from montok.store import open_store
from montok_cards.index import index_row
from montok_publisher.cli.terminal import print_entries, say, warn

_repo = click.option("--repo", metavar="DIR", help="The suite.  [default: $MONTOK_REPO]")


@click.command("list")
@_repo
@click.option("--lang", metavar="LANG", help="Only this language.")
@click.option("--type", metavar="TYPE", help="Only this type.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows of the index.")
def list_suite(repo: str | None, lang: str | None, type: str | None, as_json: bool) -> None:
    """List the tokenizers of a suite, with their scores.

    \b
    Example:
      montok list --repo suite --lang vie_latn
    """
    store = open_store(repo)
    found = entries(store, type, lang)
    if as_json:
        click.echo(json.dumps([index_row(entry) for entry in found], indent=2))
    elif found:
        print_entries(found)
    else:
        warn(f"Nothing in {store} matches. Its languages are {', '.join(store.languages())}.")


@click.command()
@click.argument("name")
@click.option("--out", metavar="DIR", required=True, help="The folder to write.")
@_repo
@click.option("--max-length", default=DEFAULT_MAX_LENGTH, help="The model's context, in tokens.")
@click.option("--derive", is_flag=True, help="Cut a BPE size that is missing from a larger one.")
@click.option("--overwrite", is_flag=True, help="Replace another tokenizer in that folder.")
def fetch(
    name: str, out: str, repo: str | None, max_length: int, derive: bool, overwrite: bool
) -> None:
    """Write a tokenizer as a folder for AutoTokenizer.from_pretrained.

    \b
    Example:
      montok fetch bpe_vie_latn_32768_78mb_unscaled --repo suite --out tokenizer
    """
    folder = montok.fetch(
        name, out, max_length=max_length, derive=derive, overwrite=overwrite, repo=repo
    )
    say(f"Wrote {name} to {folder}")
