"""The commands that publish a suite, and release one that is built in shards."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from montok.formats.transformers_folder import DEFAULT_MAX_LENGTH
from montok.hub.repo import HubRepo
from montok_manifests.names import describe_size
from montok_publisher.cli.terminal import say, showing_progress
from montok_publisher.steps import plan

if TYPE_CHECKING:
    from montok_publisher.upload import Plan


_MOST_JOBS_IN_A_MATRIX = 256


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--repo", metavar="ORG/NAME", required=True, help="The repo to create or add to.")
@click.option("--tag", help="Tag the result. A tag never moves.")
@click.option("--private", is_flag=True, help="Create a private repo, and refuse a public one.")
@click.option("--pr", is_flag=True, help="Open a pull request, and leave main as it is.")
@click.option("--overwrite", is_flag=True, help="Let published names change their bytes.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and change nothing.")
@click.option("--model", metavar="NAME", help="Send only this tokenizer, to a model repo.")
@click.option(
    "--max-length",
    type=int,
    help=f"With --model: its context, in tokens.  [default: {DEFAULT_MAX_LENGTH}]",
)
def publish(folder: str, model: str | None, max_length: int | None, **options: Any) -> None:
    """Validate a suite, and send what differs to a dataset on the Hub.

    It takes the token of `hf auth login` or $HF_TOKEN. After any interruption, run it again.

    \b
    Examples:
      montok publish suite --repo org/name --tag v1
      montok publish suite --model bpe_vie_latn_32768_78mb_unscaled --repo org/vietnamese
    """
    if model is None and max_length is not None:
        raise click.UsageError("--max-length applies only with --model. Add that, or leave it out.")
    from montok_publisher import upload

    to = upload.Destination(**options)
    with showing_progress() as progress:
        if model is None:
            outcome = upload.publish(folder, to, progress=progress, announce=_print_plan)
        else:
            length = DEFAULT_MAX_LENGTH if max_length is None else max_length
            outcome = upload.publish_model(
                folder, model, to, max_length=length, progress=progress, announce=_print_plan
            )
    if to.dry_run:
        say("This was a dry run: nothing was changed.")
        return
    say(f"Published at {outcome.url}, commit {outcome.commit}")
    if to.tag:
        say(f"The tag {to.tag} holds it.")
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
    by_place = defaultdict(list)
    for path, size in plan.sizes.items():
        by_place["".join(path.partition("/")[:2])].append(size)
    width = max(map(len, by_place), default=0)
    for place, sizes in by_place.items():
        say(f"  {place.ljust(width)}  {_amount(sizes)}")
    for name in plan.replaced:
        say(f"Overwrites {name}")
    for path in plan.deletions:
        say(f"Deletes {path}")


def _amount(sizes: list[int]) -> str:
    return f"{len(sizes):,} file{'s' * (len(sizes) != 1)}, {describe_size(sum(sizes))}"


@click.command()
@click.argument("recipe", metavar="RECIPE")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--count",
    type=click.IntRange(1, _MOST_JOBS_IN_A_MATRIX),
    default=25,
    help="How many, at most: each has a language or more.",
)
@click.option("--repo", metavar="ORG/NAME", help="Also check that the token may publish there.")
def shards(recipe: str, overrides: tuple[str, ...], count: int, repo: str | None) -> None:
    """Check a recipe, and print its shards for `build --shard` as a JSON list.

    \b
    Example:
      montok shards recipe.yaml --count 8
    """
    from montok_publisher.recipe import load_recipe

    languages = sum(map(len, plan.waves(load_recipe(recipe, overrides).jobs)))
    if repo is not None:
        from montok_publisher.upload.checks import check_credentials

        check_credentials(HubRepo(repo))
    count = min(count, languages)
    say(json.dumps([f"{index}/{count}" for index in range(1, count + 1)]))


@click.command()
@click.argument("recipe", metavar="RECIPE")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--repo", metavar="ORG/NAME", required=True, help="The published suite.")
@click.option("--tag", required=True, help="The tag to create. A tag never moves.")
def tag(recipe: str, overrides: tuple[str, ...], repo: str, tag: str) -> None:
    """Tag a suite on the Hub, if it is valid and holds all that a recipe lists.

    \b
    Example:
      montok tag recipe.yaml --repo org/name --tag v1
    """
    from montok_publisher.recipe import load_recipe
    from montok_publisher.upload.tags import tag_if_complete

    commit = tag_if_complete(load_recipe(recipe, overrides).jobs, repo, tag)
    say(f"{repo} is complete. The tag {tag} is at {commit}.")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--repo", metavar="DIR", required=True, help="The suite's folder.")
@click.option("--reason", metavar="TEXT", required=True, help="For whoever loads them.")
@click.option("--use", metavar="NAME", help="The tokenizer to use instead.")
@click.option("--delete", is_flag=True, help="Also remove their files. Earlier tags keep them.")
def retire(names: tuple[str, ...], **options: Any) -> None:
    """Stop offering tokenizers. They still load by name, with a warning.

    \b
    Example:
      montok retire bpe_vie_latn_8192_78mb_unscaled --repo suite --reason "The text had markup"
    """
    from montok_publisher import retirement

    for retired in retirement.retire(names, **options):
        say(f"{retired.name} was {retired.notice}.")
    say("If the suite is on the Hub, publish it again.")
