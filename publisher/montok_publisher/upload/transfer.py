"""The steps of every publish: compare, announce the plan, create the repo, commit and tag."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Protocol

from huggingface_hub.utils.tqdm import disable_progress_bars

from montok.hub.client import api
from montok.hub.repo import HubRepo
from montok.hub.retries import call, timeout
from montok.runtime.progress import Progress, silent
from montok_cards.suite_card import CARD_PATH
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.names import Name
from montok_publisher.upload.branch import Branch
from montok_publisher.upload.checks import check_card
from montok_publisher.upload.remote import Commit, OnDisk, Remote
from montok_publisher.upload.tags import create_tag, parse_tag, tagged

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    """The repo to publish to, and the options of `montok publish`."""

    repo: str
    _: KW_ONLY
    tag: str | None = None
    private: bool = False
    pr: bool = False
    """Propose the change in a pull request, and leave `main` as it is."""
    overwrite: bool = False
    """Allow a published name to load another tokenizer."""
    dry_run: bool = False

    def __post_init__(self) -> None:
        HubRepo(self.repo)
        if self.tag is not None:
            parse_tag(self.tag)
            if self.pr:
                raise InputError(
                    "A pull request cannot be tagged. Leave --tag out, and once it is merged, "
                    "publish again with --tag and without --pr."
                )


@dataclass(frozen=True)
class Plan:
    """What a publish will change, as worked out before anything is sent."""

    repo: HubRepo
    creates_repo: bool
    sizes: dict[str, int]
    """The bytes of each file to send."""
    deletions: list[str]
    replaced: Sequence[Name]
    commits: int


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    url: str
    """The page of the repo, or of the pull request."""
    commit: str | None
    """A commit that holds all that was published. None after a dry run."""


class Upload(Protocol):
    """A suite, or one tokenizer, that is to be sent."""

    def identity(self) -> bytes:
        """Bytes that depend only on the content, so that a rerun finds its own pull request."""

    def is_in(self, remote: Remote) -> bool:
        """Whether the repo already has the tokenizers. Its card may differ."""

    def commits(self, remote: Remote, most_files: int) -> Iterator[Commit]:
        """Plan commits of up to `most_files` files. Refuse changes that are not allowed."""

    def warnings(self, remote: Remote) -> Iterable[str]:
        """Say where the repo will behave in a way that the publisher may not expect."""


def send(
    upload: Upload,
    repo: HubRepo,
    to: Destination,
    progress: Progress,
    announce: Callable[[Plan], None],
) -> Outcome:
    """Bring the repo up to date with `upload`. Every refusal comes before the first change."""
    progress("Comparing with the Hub")
    title = f"Add tokenizers (montok {hashlib.sha256(upload.identity()).hexdigest()[:12]})"
    branch = Branch(repo, title if to.pr else None)
    # The client would draw a bar for every file, on top of the caller's bar.
    with nullcontext() if progress is silent else disable_progress_bars():
        head = ""
        # The Hub says the same of a repo that the token cannot see. Creating it will then fail.
        with suppress(NotFoundError):
            head = branch.head()
        if head:
            _check_privacy(repo, to)
        has_tag = bool(head and to.tag and _is_tagged(upload, repo, to.tag))
        plan = _plan(upload, repo, head, branch.most_files)
        announce(plan)
        if to.dry_run:
            return Outcome(plan, branch.url, None)
        if not head:
            _create(repo, to)
        unsent = set(plan.sizes)

        def sent(paths: list[str]) -> None:
            unsent.difference_update(paths)
            progress("Sending", len(plan.sizes) - len(unsent), len(plan.sizes))

        sent([])
        commit = branch.push(upload.commits, sent) if plan.commits else head
    if to.tag and not has_tag:
        create_tag(repo, to.tag, commit)
    return Outcome(plan, branch.url, commit)


def _plan(upload: Upload, repo: HubRepo, head: str, most_files: int) -> Plan:
    """Work out every commit, have the Hub check the card, and log the upload's warnings."""
    remote = Remote(repo, head)
    commits = list(upload.commits(remote, most_files))
    changes = {path: new for commit in commits for path, new in commit.changes.items()}
    if isinstance(card := changes.get(CARD_PATH), bytes):
        check_card(repo, card)
    for warning in upload.warnings(remote):
        _log.warning("%s", warning)
    sizes = {
        path: new.file.bytes if isinstance(new, OnDisk) else len(new)
        for path, new in changes.items()
        if new is not None
    }
    deletions = [path for path in changes if path not in sizes]
    replaced = dict.fromkeys(name for commit in commits for name in commit.replaced)
    return Plan(repo, not head, sizes, deletions, list(replaced), len(commits))


def _create(repo: HubRepo, to: Destination) -> None:
    private = to.private or None  # Otherwise an organisation's own default stands.
    create = partial(api().create_repo, repo.id, repo_type=repo.kind, private=private)
    call(repo, lambda: create(exist_ok=True))
    _check_privacy(repo, to)  # Someone else may have created the repo first.


def _check_privacy(repo: HubRepo, to: Destination) -> None:
    describe = partial(api().repo_info, repo.id, repo_type=repo.kind, timeout=timeout())
    if to.private and not call(repo, describe).private:
        raise InputError(
            f"{to.repo} exists and is public, so nothing was sent. Make it private in its "
            "settings, or leave --private out."
        )


def _is_tagged(upload: Upload, repo: HubRepo, tag: str) -> bool:
    """Whether the tag exists already. A tag for other contents is refused."""
    commit = tagged(repo, tag)
    if commit and not upload.is_in(Remote(repo, commit)):
        raise InputError(
            f"{repo} has the tag {tag} for other contents, and a tag never moves. "
            "Nothing was sent. Choose another --tag."
        )
    return bool(commit)
