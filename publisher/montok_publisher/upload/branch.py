"""Commit to a branch that others commit to as well, over a connection that may fail."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from huggingface_hub import CommitOperationAdd, CommitOperationDelete
from huggingface_hub.errors import HfHubHTTPError

from montok.hub.client import api, head
from montok.hub.repo import MAIN, HubRepo
from montok.hub.retries import call, status_of
from montok_manifests.errors import MontokError, ValidationError
from montok_publisher.upload.remote import Changes, OnDisk, Remote

# Each lost race is another publisher's commit, so this is met only in a very large crowd.
_MOST_RACES = 200
_BYTES_BETWEEN_REPORTS = 50_000_000

Sent = Callable[[list[str]], None]


@dataclass(frozen=True)
class CommitStep:
    message: str
    changes: Callable[[Remote], Changes]
    """What is still to do, given what the branch holds. Nothing, once the step is done."""


@dataclass
class Branch:
    repo: HubRepo
    pr_title: str | None = None
    """To work in the open pull request of this title, which the first commit opens if need be."""
    ref: str = MAIN

    def find_pull_request(self) -> None:
        def find() -> str:
            proposals = api().get_repo_discussions(
                self.repo.id,
                repo_type=self.repo.kind,
                discussion_type="pull_request",
                discussion_status="open",
            )
            return next((f"refs/pr/{p.num}" for p in proposals if p.title == self.pr_title), MAIN)

        if self._lacks_pull_request:
            self.ref = call(self.repo, find)

    def apply(self, step: CommitStep, sent: Sent) -> str:
        """Returns a commit at which the step has been seen to be done."""
        for race in range(_MOST_RACES):
            commit = call(self.repo, partial(self._attempt, step, sent))
            if commit:
                return commit
            time.sleep(random.uniform(0, min(0.1 * 2**race, 10)))
        raise MontokError(
            f"{self.repo} changed under each of {_MOST_RACES} attempts to commit. What was sent "
            "is kept: run again when fewer are publishing."
        )

    @property
    def _lacks_pull_request(self) -> bool:
        return self.pr_title is not None and self.ref == MAIN

    def _attempt(self, step: CommitStep, sent: Sent) -> str | None:
        """None if another commit came first."""
        self.find_pull_request()  # A reply that was lost may have told of one.
        parent = head(self.repo, self.ref).commit
        changes = step.changes(Remote(self.repo, parent))
        if not changes:
            return parent
        additions = self._upload(changes, sent)
        # Uploads take long, and the Hub allows only so many commits an hour.
        if head(self.repo, self.ref).commit != parent:
            return None
        deletions = [CommitOperationDelete(path) for path, new in changes.items() if new is None]
        try:
            made = api().create_commit(
                self.repo.id,
                [*additions, *deletions],
                commit_message=str(self.pr_title) if self._lacks_pull_request else step.message,
                repo_type=self.repo.kind,
                revision=self.ref,
                create_pr=self._lacks_pull_request,
                parent_commit=parent,
            )
        except HfHubHTTPError as error:
            if status_of(error) in (409, 412):
                return None
            raise
        self.ref = made.pr_revision or self.ref
        # If another has just sent the same, the client commits nothing and returns any head.
        left = step.changes(Remote(self.repo, made.oid))
        if left and left == changes:
            raise MontokError(
                f"{self.repo} took a commit and did not keep {min(left)} as it was sent. "
                "Check the repo's .gitignore and .gitattributes."
            )
        return None if left else made.oid

    def _upload(self, changes: Changes, sent: Sent) -> list[CommitOperationAdd]:
        """The Hub keeps large files by hash, so one that has arrived is never sent again."""
        additions = [_addition(path, new) for path, new in changes.items() if new is not None]
        waiting: list[CommitOperationAdd] = []
        for addition in additions:
            waiting.append(addition)
            enough = sum(each.upload_info.size for each in waiting) >= _BYTES_BETWEEN_REPORTS
            if enough or addition is additions[-1]:
                api().preupload_lfs_files(
                    self.repo.id,
                    waiting,
                    repo_type=self.repo.kind,
                    revision=self.ref,
                    create_pr=self._lacks_pull_request,
                    free_memory=False,
                    # With the repo's own, the client could drop a file and keep its manifest.
                    gitignore_content="# Nothing.\n",
                )
                sent([each.path_in_repo for each in waiting])
                waiting = []
        return additions


def _addition(path: str, new: bytes | OnDisk) -> CommitOperationAdd:
    if isinstance(new, bytes):
        return CommitOperationAdd(path, new)
    source = new.folder / new.file.path
    addition = CommitOperationAdd(path, source)
    if addition.upload_info.sha256.hex() != new.file.sha256:
        raise ValidationError(
            f"{source} has changed since it was validated. Publish again when the build is over."
        )
    return addition
