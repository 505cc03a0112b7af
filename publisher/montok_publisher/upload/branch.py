"""Commit to a branch that others commit to as well, over a connection that may fail."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from functools import partial

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, constants

from montok.hub.client import api, resolve_commit
from montok.hub.repo import MAIN, HubRepo
from montok.hub.retries import call, may_be_too_large, status_of
from montok_manifests.errors import MontokError, ValidationError
from montok_publisher.upload.remote import Changes, Commit, OnDisk, Remote

_log = logging.getLogger(__name__)

# The Hub limits the commits in an hour. With 500 files, one of 25 shards of MonTok's recipe is one
# commit. That is more than the Hub advises, but less than the 1,000 that its own client sends.
FILES_IN_A_COMMIT = 500
FILES_IN_A_SMALL_COMMIT = 100
"""The most files that the Hub advises for one commit. A larger commit may time out."""

# Each lost race is another publisher's commit, so only a very large crowd reaches this limit.
_MOST_RACES = 200
# A refused commit counts towards the Hub's hourly limit. After a refusal, a publisher waits for a
# random part of the time that this many commits take, so that few publishers collide again.
_TURNS = 40
_SECONDS_FOR_A_LARGE_COMMIT = 30  # A guess, since a refusal may come sooner than a success would.
_LONGEST_PAUSE = 1200
_FILES_BETWEEN_REPORTS = 20

Sent = Callable[[list[str]], None]
"""Is told the paths of files that have been uploaded."""


class Branch:
    """`main`, or with `pr_title` the open pull request of that title, which a commit may open."""

    def __init__(self, repo: HubRepo, pr_title: str | None = None) -> None:
        self.repo, self._pr_title, self._ref = repo, pr_title, MAIN
        self.most_files = FILES_IN_A_COMMIT
        self._refused_after = 0.0
        """The seconds that the slowest refusal took, since the last commit that succeeded."""
        self._uploaded: dict[tuple[str, bytes | OnDisk], CommitOperationAdd] = {}
        """Files that are uploaded but not yet committed. A retry does not read them again."""

    @property
    def url(self) -> str:
        folder = "datasets/" if self.repo.kind == "dataset" else ""
        proposal = self._ref.replace("refs/pr", "/discussions") if self._ref != MAIN else ""
        return f"{constants.ENDPOINT}/{folder}{self.repo}{proposal}"

    def head(self) -> str:
        """The latest commit. An earlier attempt may have opened the pull request by now."""

        def find_pull_request() -> str:
            proposals = api().get_repo_discussions(
                self.repo.id,
                repo_type=self.repo.kind,
                discussion_type="pull_request",
                discussion_status="open",
            )
            return next((f"refs/pr/{p.num}" for p in proposals if p.title == self._pr_title), MAIN)

        if self._lacks_pull_request:
            self._ref = call(self.repo, find_pull_request)
        return resolve_commit(self.repo, self._ref)

    def push(self, plan: Callable[[Remote, int], Iterator[Commit]], sent: Sent) -> str:
        """Make the first commit of `plan`, and plan again, until nothing is left to commit.

        Return a commit that holds the result.
        """
        parent, made, races = self.head(), None, 0
        while commit := next(plan(Remote(self.repo, parent), self.most_files), None):
            if commit == made:
                raise MontokError(
                    f"{self.repo} accepted a commit but did not store {min(commit.changes)} as it "
                    "was sent. Check the repo's .gitignore and .gitattributes."
                )
            if child := call(self.repo, partial(self._attempt, commit, parent, sent)):
                parent, made, races, self._refused_after = child, commit, 0, 0
            else:
                self._wait_for_turn(races)
                parent, made, races = self.head(), None, races + 1
        return parent

    @property
    def _lacks_pull_request(self) -> bool:
        return self._pr_title is not None and self._ref == MAIN

    def _wait_for_turn(self, races: int) -> None:
        if races + 1 == _MOST_RACES:
            raise MontokError(
                f"{self.repo} changed during each of {_MOST_RACES} attempts to commit. The files "
                "that were sent are kept. Run again when fewer people are publishing."
            )
        span = max(min(0.1 * 2**races, 10), _TURNS * self._refused_after)
        seconds = random.uniform(0, min(span, _LONGEST_PAUSE))
        if seconds > 10:
            _log.warning("Others are publishing too. Trying again in %.0f s.", seconds)
        time.sleep(seconds)

    def _attempt(self, commit: Commit, parent: str, sent: Sent) -> str | None:
        """Return the new commit, or None if the branch has moved or the commit was too large."""
        message, changes, _ = commit
        additions = self._upload(changes, sent)
        # The branch may have moved during the upload, and a refused commit is costly.
        if self.head() != parent:
            return None
        deletions = [CommitOperationDelete(path) for path, new in changes.items() if new is None]
        start = time.monotonic()
        try:
            made = api().create_commit(
                self.repo.id,
                [*additions, *deletions],
                commit_message=str(self._pr_title) if self._lacks_pull_request else message,
                repo_type=self.repo.kind,
                revision=self._ref,
                create_pr=self._lacks_pull_request,
                parent_commit=parent,
            )
        except Exception as error:
            is_large = min(len(changes), self.most_files) > FILES_IN_A_SMALL_COMMIT
            if status_of(error) in (409, 412):
                took = max(time.monotonic() - start, _SECONDS_FOR_A_LARGE_COMMIT * is_large)
                self._refused_after = max(self._refused_after, took)
            elif is_large and may_be_too_large(error):
                _log.warning("%s did not take a large commit. Sending smaller ones.", self.repo)
                self.most_files = FILES_IN_A_SMALL_COMMIT
            else:
                raise
            return None
        self._uploaded.clear()  # The client commits an operation only once.
        self._ref = made.pr_revision or self._ref
        return made.oid

    def _upload(self, changes: Changes, sent: Sent) -> list[CommitOperationAdd]:
        """Upload the new files. The Hub stores large files by hash, and asks for each once."""
        files = [(path, new) for path, new in changes.items() if new is not None]
        waiting = [file for file in files if file not in self._uploaded]
        for start in range(0, len(waiting), _FILES_BETWEEN_REPORTS):
            some = {f: _addition(*f) for f in waiting[start : start + _FILES_BETWEEN_REPORTS]}
            api().preupload_lfs_files(
                self.repo.id,
                list(some.values()),
                repo_type=self.repo.kind,
                revision=self._ref,
                create_pr=self._lacks_pull_request,
                free_memory=False,
                # By the repo's .gitignore, the client could drop a file and send its manifest.
                gitignore_content="# Nothing.\n",
            )
            self._uploaded |= some
            sent([path for path, _ in some])
        return [self._uploaded[file] for file in files]


def _addition(path: str, new: bytes | OnDisk) -> CommitOperationAdd:
    if isinstance(new, bytes):
        return CommitOperationAdd(path, new)
    source = new.store.folder / new.file.path
    addition = CommitOperationAdd(path, source)
    if addition.upload_info.sha256.hex() != new.file.sha256:
        raise ValidationError(
            f"{source} has changed since it was validated. Publish again when the build is over."
        )
    return addition
