"""The commands that begin and end a release which is built in shards."""

import json

import click

from montok_publisher import planning
from montok_publisher.cli.terminal import say

_MOST_JOBS_IN_A_MATRIX = 256


@click.command()
@click.argument("recipe", metavar="RECIPE")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--count",
    type=click.IntRange(1, _MOST_JOBS_IN_A_MATRIX),
    default=25,
    help="How many, at most: each has a language or more.",
)
def shards(recipe: str, overrides: tuple[str, ...], count: int) -> None:
    """Check a recipe, and print its shards for `build --shard` as a JSON list.

    \b
    Example:
      montok shards recipe.yaml --count 8
    """
    from montok_publisher.recipe import load_recipe

    languages = sum(map(len, planning.waves(load_recipe(recipe, overrides).jobs)))
    count = min(count, languages)
    say(json.dumps([f"{index}/{count}" for index in range(1, count + 1)]))


@click.command()
@click.argument("recipe", metavar="RECIPE")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--repo", metavar="ORG/NAME", required=True, help="The published suite.")
@click.option("--tag", required=True, help="The tag to create. A tag never moves.")
def tag(recipe: str, overrides: tuple[str, ...], repo: str, tag: str) -> None:
    """Tag a suite on the Hub, if it holds all that a recipe lists.

    \b
    Example:
      montok tag recipe.yaml --repo org/name --tag v1
    """
    from montok_publisher.recipe import load_recipe
    from montok_publisher.release import tag_if_complete

    commit = tag_if_complete(load_recipe(recipe, overrides).jobs, repo, tag)
    say(f"{repo} is complete. The tag {tag} is at {commit}.")
