"""The commands that publish a suite, release one that is built in shards, and retire names."""

import json
from typing import TYPE_CHECKING, Any

import click

import montok_publisher
from montok.hub.repo import HubRepo
from montok_cards.markdown import grouped
from montok_manifests.names import describe_size
from montok_publisher.cli.options import option, recipe_arguments
from montok_publisher.cli.terminal import run, say
from montok_publisher.steps import plan

if TYPE_CHECKING:
    from montok_publisher.upload.transfer import Plan

_MOST_JOBS_IN_A_MATRIX = 256


@click.command()
@click.argument("folder", metavar="DIR")
@option("--repo ORG/NAME", "The Hub repo to create or add to.", required=True)
@option("--tag TAG", "Tag the resulting commit. An existing tag is never moved.")
@option("--private", "Create the repo as private. Refuse a public repo.")
@option("--pr", "Open a pull request, and leave main as it is.")
@option("--overwrite", "Replace published tokenizers of the same name.")
@option("--dry-run", "Show what would be sent, and change nothing.")
@option("--model NAME", "Publish only this tokenizer, as a model repo.")
@option(
    "--max-length N", "With --model: your model's context length.  [default: not stated]", type=int
)
def publish(folder: str, model: str | None, max_length: int | None, **options: Any) -> None:
    """Validate the suite in DIR, and upload it to a dataset on the Hub.

    Only the files that differ are sent. The token comes from `hf auth login` or $HF_TOKEN. If the
    upload is interrupted, run the same command again.

    \b
    Examples:
      montok publish suite --repo org/name --tag v1
      montok publish suite --model bpe_vie_latn_32768 --repo org/vietnamese
    """
    if model is None and max_length is not None:
        raise click.UsageError("--max-length applies only with --model. Add that, or leave it out.")
    to = montok_publisher.Destination(**options)
    if model is None:
        outcome = run(montok_publisher.publish, folder, to, announce=_print_plan)
    else:
        settings = {"max_length": max_length, "announce": _print_plan}
        outcome = run(montok_publisher.publish_model, folder, model, to, **settings)
    if to.dry_run:
        say("This was a dry run: nothing was changed.")
        return
    say(f"Published at {outcome.url}, commit {outcome.commit}")
    if to.tag:
        say(f"Tagged as {to.tag}.")
    place = repr(to.repo) + (f", revision={to.tag!r}" if to.tag else "")
    if model is None and not to.pr:
        say(f"`montok list --repo {to.repo}` gives the names for montok.load(NAME, repo={place})")
    elif not to.pr:
        say(f"Load it with AutoTokenizer.from_pretrained({place})")


def _print_plan(plan: "Plan") -> None:
    if not plan.commits:
        say(f"{plan.repo} is up to date.")
        return
    where = f"the new {plan.repo.kind} {plan.repo}" if plan.creates_repo else plan.repo
    say(f"To send to {where}: {_amount(list(plan.sizes.values()))}. Commits: {plan.commits}.")
    by_place = grouped(plan.sizes, lambda path: "".join(path.partition("/")[:2]))
    width = max(map(len, by_place), default=0)
    for place, paths in by_place.items():
        say(f"  {place.ljust(width)}  {_amount([plan.sizes[path] for path in paths])}")
    say(*(f"Overwrites {name}" for name in plan.replaced))
    say(*(f"Deletes {path}" for path in plan.deletions))


def _amount(sizes: list[int]) -> str:
    return f"{len(sizes):,} file{'s' * (len(sizes) != 1)}, {describe_size(sum(sizes))}"


@click.command()
@recipe_arguments
@option(
    "--count N",
    "The largest number of shards. Each shard has at least one language.",
    type=click.IntRange(1, _MOST_JOBS_IN_A_MATRIX),
    default=25,
)
@option("--repo ORG/NAME", "Also check that the token may publish to this repo.")
def shards(recipe: str, overrides: tuple[str, ...], count: int, repo: str | None) -> None:
    """Check a recipe, and print its shards for `build --shard` as a JSON list.

    \b
    Example:
      montok shards recipe.yaml --count 8
    """
    languages = sum(map(len, plan.waves(montok_publisher.load_recipe(recipe, overrides).jobs)))
    if repo is not None:
        from montok_publisher.upload.checks import check_credentials

        check_credentials(HubRepo(repo))
    count = min(count, languages)
    say(json.dumps([f"{index}/{count}" for index in range(1, count + 1)]))


@click.command()
@recipe_arguments
@option("--repo ORG/NAME", "The dataset on the Hub.", required=True)
@option("--tag TAG", "The tag to create. An existing tag is never moved.", required=True)
def tag(recipe: str, overrides: tuple[str, ...], repo: str, tag: str) -> None:
    """Tag a suite on the Hub, if it is valid and holds all that a recipe lists.

    \b
    Example:
      montok tag recipe.yaml --repo org/name --tag v1
    """
    from montok_publisher.upload.tags import tag_if_complete

    commit = tag_if_complete(montok_publisher.load_recipe(recipe, overrides).jobs, repo, tag)
    say(f"{repo} is complete. The tag {tag} is at {commit}.")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@option("--repo DIR", "The folder of the suite.", required=True)
@option("--reason TEXT", "The reason, shown to anyone who loads them.", required=True)
@option("--use NAME", "The tokenizer to recommend in their place.")
@option("--delete", "Also remove their files. Earlier tags keep them.")
def retire(names: tuple[str, ...], **options: Any) -> None:
    """Withdraw tokenizers from a suite's lists and its card.

    A retired tokenizer still loads by its full name, with a warning. A short name that loaded it
    moves on to its successor.

    \b
    Example:
      montok retire bpe_vie_latn_8192_78mb_unscaled --repo suite --reason "The text had markup"
    """
    for retired in montok_publisher.retire(names, **options):
        say(f"{retired.name} was {retired.notice}.")
    say("If the suite is on the Hub, publish it again.")
