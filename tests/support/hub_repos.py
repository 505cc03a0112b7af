"""What the loopback Hub stores: repos with commits, branches, tags and pull requests."""

import hashlib
import json
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from uuid import uuid4

ATTRIBUTES = b"*.bin filter=lfs diff=lfs merge=lfs -text\n"


@dataclass(frozen=True)
class Stored:
    content: bytes
    lfs: bool

    @cached_property
    def git_id(self):
        """Git holds a pointer in place of a large file."""
        kept = f"oid sha256:{self.sha256}".encode() if self.lfs else self.content
        return hashlib.sha1(b"blob %d\0" % len(kept) + kept).hexdigest()

    @cached_property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    @property
    def etag(self):
        return self.sha256 if self.lfs else self.git_id

    def listed(self, path):
        size = len(self.content)
        lfs = {"lfs": {"oid": self.sha256, "size": size, "pointerSize": 130}} if self.lfs else {}
        return {"type": "file", "path": path, "size": size, "oid": self.git_id, **lfs}


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)
    """The tree of each commit, `{path: Stored}`, the oldest first."""
    branches: dict = field(default_factory=dict)
    """With those of pull requests, `refs/pr/N`."""
    tags: dict = field(default_factory=dict)
    pull_requests: list = field(default_factory=list)
    """Their titles."""
    large_files: dict = field(default_factory=dict)

    def resolve(self, revision="main"):
        named = self.branches.get(revision) or self.tags.get(revision)
        return named or (revision if revision in self.commits else None)

    def tree(self, revision="main"):
        return self.commits.get(self.resolve(revision), {})

    def files(self, revision="main"):
        return {path: stored.content for path, stored in self.tree(revision).items()}

    def commit(self, changes, branch="main"):
        """Commit `{path: content}` as someone else would. None deletes."""
        tree = dict(self.tree(branch))
        for path, content in changes.items():
            if content is None:
                del tree[path]
            elif isinstance(content, Stored):
                tree[path] = content
            else:
                tree[path] = Stored(content, self.is_lfs(path, len(content), branch))
        commit = self.branches[branch] = hashlib.sha1(uuid4().bytes).hexdigest()
        self.commits[commit] = tree
        return commit

    def names(self, revision="main"):
        """Of the tokenizers in the manifests."""
        return sorted(entry["name"] for entry in _entries(self.tree(revision)))

    def broken_promises(self):
        """Files that a manifest lists and its commit lacks, or has with another hash."""
        return [
            (commit, file["path"])
            for commit, tree in self.commits.items()
            for entry in _entries(tree)
            for file in entry["files"]
            if file["path"] not in tree or tree[file["path"]].sha256 != file["sha256"]
        ]

    def is_lfs(self, path, size, revision):
        rules = (line.split() for line in self.lines(".gitattributes", revision))
        patterns = [rule[0] for rule in rules if "filter=lfs" in rule]
        return size > 10 * 2**20 or any(fnmatch(path, pattern) for pattern in patterns)

    def lines(self, path, revision):
        stored = self.tree(revision).get(path)
        return stored.content.decode().splitlines() if stored else []

    def listing(self, revision):
        found = {}
        for path, stored in sorted(self.tree(revision).items()):
            parts = path.split("/")
            for depth in range(1, len(parts)):
                folder = "/".join(parts[:depth])
                found[folder] = {"type": "directory", "path": folder, "oid": "0" * 40}
            found[path] = stored.listed(path)
        return found


def _entries(tree):
    for path, stored in tree.items():
        if path.startswith("manifests/"):
            yield from json.loads(stored.content)["tokenizers"]
