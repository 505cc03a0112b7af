"""Tags, which never move."""

from montok.hub.calling import call
from montok.hub.client import api, head
from montok.hub.repo import MAIN, HubRepo, is_commit, parse_revision
from montok_manifests.errors import InputError


def tag_commit(repo: str, tag: str, commit: str) -> None:
    """Tag a commit of a dataset. It is no error if the tag is there already."""
    if not is_commit(commit):
        raise InputError(f"{commit!r} is not a commit. Give the whole hash, as read_suite does.")
    create_tag(HubRepo(repo), parse_tag(tag), commit)


def parse_tag(tag: str) -> str:
    if is_commit(parse_revision(tag)) or tag in (MAIN, "HEAD") or tag.startswith("refs/"):
        raise InputError(f"{tag!r} would be taken for a branch or a commit. Give a tag such as v1.")
    return tag


def tagged(repo: HubRepo, tag: str) -> str | None:
    """The commit that a tag points at."""
    refs = call(repo, lambda: api().list_repo_refs(repo.id, repo_type=repo.kind))
    if any(branch.name == tag for branch in refs.branches):
        raise InputError(f"{repo} has a branch called {tag}. Choose another tag.")
    # The list gives an annotated tag's own hash, and not that of its commit.
    return head(repo, tag).commit if any(ref.name == tag for ref in refs.tags) else None


def create_tag(repo: HubRepo, tag: str, commit: str) -> None:
    def create() -> None:
        if not tagged(repo, tag):
            api().create_tag(repo.id, tag=tag, revision=commit, repo_type=repo.kind, exist_ok=True)

    call(repo, create)
    if (there := tagged(repo, tag)) != commit:
        raise InputError(
            f"The tag {tag} of {repo} is at {there}, not {commit}, and a tag never moves. "
            "Choose another tag."
        )
