"""Create tags, which never move, and check that a suite holds all that its recipe lists."""

from collections.abc import Iterator, Sequence

from montok.hub.client import api, resolve_commit
from montok.hub.repo import MAIN, PREFIX, HubRepo, is_hash, parse_revision
from montok.hub.retries import call
from montok_manifests.errors import InputError, ValidationError, first_few
from montok_manifests.lookup import find_target
from montok_manifests.manifest import Manifest
from montok_manifests.names import Family, Name, parse_target
from montok_publisher.job import Job
from montok_publisher.steps.plan import recipe_key, waves
from montok_publisher.upload.checks import refuse_faults
from montok_publisher.upload.remote import read_suite
from montok_publisher.validation.suite import validate_suite


def tag_commit(repo: str, tag: str, commit: str) -> None:
    """Validate a commit of a suite, and tag it. If the tag is there already, do nothing."""
    if not is_hash(commit):
        raise InputError(f"{commit!r} is not a commit. Give the whole hash, as read_suite does.")
    create_tag(HubRepo(repo), parse_tag(tag), commit)


def parse_tag(tag: str) -> str:
    if is_hash(parse_revision(tag)) or tag in (MAIN, "HEAD") or tag.startswith("refs/"):
        raise InputError(f"{tag!r} would be taken for a branch or a commit. Give a tag such as v1.")
    return tag


def tagged(repo: HubRepo, tag: str) -> str | None:
    """The commit that a tag points at, or None if the repo has no such tag."""
    refs = call(repo, lambda: api().list_repo_refs(repo.id, repo_type=repo.kind))
    if any(branch.name == tag for branch in refs.branches):
        raise InputError(f"{repo} has a branch called {tag}. Choose another tag.")
    # The list gives an annotated tag's own hash, and not that of its commit.
    return resolve_commit(repo, tag) if any(ref.name == tag for ref in refs.tags) else None


def create_tag(repo: HubRepo, tag: str, commit: str) -> None:
    """Tag a commit. A suite is validated first, as the tag also covers what others published."""

    def create() -> None:
        if not tagged(repo, tag):
            api().create_tag(repo.id, tag=tag, revision=commit, repo_type=repo.kind, exist_ok=True)

    if repo.kind == "dataset" and not tagged(repo, tag):
        faults = validate_suite(f"{PREFIX}{repo}", revision=commit).faults
        refuse_faults(faults, f"{repo} is not valid, and was not tagged")
    call(repo, create)
    if (there := tagged(repo, tag)) != commit:
        raise InputError(
            f"The tag {tag} of {repo} is at {there}, not {commit}, and a tag never moves. "
            "Choose another tag."
        )


def tag_if_complete(jobs: Sequence[Job], repo: str, tag: str) -> str:
    """Tag the head of `main` if it holds all that the jobs ask for. Return that commit."""
    suite = read_suite(repo)
    if gaps := list(dict.fromkeys(gaps_in(suite.manifests, jobs))):
        raise ValidationError(
            f"{repo} is not complete, and was not tagged: {first_few(gaps, 5, '; ')}. "
            "Build and publish what is missing, and run this again."
        )
    tag_commit(repo, tag, suite.commit)
    return suite.commit


def gaps_in(manifests: Sequence[Manifest], jobs: Sequence[Job]) -> Iterator[str]:
    """Describe what the jobs ask for and the manifests lack. A skip counts, unless it failed."""
    by_lang = {manifest.lang: manifest for manifest in manifests}
    keys = {own[0].language: recipe_key(own) for wave in waves(jobs) for own in wave}
    for job in jobs:
        manifest = by_lang.get(job.language)
        if manifest is None or manifest.failure:
            yield f"{job.language} {'failed' if manifest else 'is missing'}"
        else:
            yield from _gaps_of(job, manifest)
            if manifest.recipe != keys[job.language]:
                yield f"{job.language} was not built whole from this recipe"


def _gaps_of(job: Job, manifest: Manifest) -> Iterator[str]:
    def as_planned(family: Family) -> Family:
        """Without a corpus size in the recipe, only the build knows the one in the name."""
        return family if job.size else family.of_any_size()

    def pattern(name: Name) -> str:
        return as_planned(name.family).pattern(name.vocab)

    made = {pattern(e.name) for e in manifest.tokenizers if job.asks_for(e.settings)}
    failed = {pattern(skip.name): skip.failed for skip in manifest.skipped}
    names = job.names(0)
    for family in job.families(0):
        for asked in map(parse_target, job.target_tokens):
            target = find_target(manifest, as_planned(family), asked)
            if target is None:
                yield f"{job.type} in {job.language} has no chosen size for the target {asked}"
            elif target.reached:
                names.append(target.name)
    for name in map(pattern, names):
        if name not in made and name not in failed:
            yield f"{name} is missing, or has other settings"
        elif name not in made and failed[name]:
            yield f"{name} missed a quality threshold"
