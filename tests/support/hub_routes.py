"""The Hub's HTTP interface, as far as its clients use it here."""

import base64
import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatch
from urllib.parse import parse_qs, unquote, urlsplit

from support.hub_repos import ATTRIBUTES, Stored

WRITER, READER, STRANGER = "hf_writer_secret", "hf_reader_secret", "hf_stranger_secret"
"""Tokens that may write; read and open pull requests; and see public repos only."""

_REPO = r"(?:/api)?(?:/(dataset|model)s)?/([^/]+/[^/]+?)(?:\.git/info)?"
_ROUTE = re.compile(rf"{_REPO}(?:/([^/]+)(?:/([^/]+)/?(.*))?)?")
_FILES_IN_A_COMMIT = 100
_LARGEST_CARD = 100_000


@dataclass
class Reply(Exception):
    status: int
    body: object = b""
    """Bytes, or else what is sent as JSON."""
    headers: dict = field(default_factory=dict)


def refusal(status, code, **headers):
    return Reply(status, {"error": code}, {"X-Error-Code": code, **headers})


class Request:
    def __init__(self, hub, method, target, headers, body):
        self.hub, self.method, self.headers, self.body = hub, method, headers, body
        url = urlsplit(target)
        self.url, self.query = url.path, {k: v[0] for k, v in parse_qs(url.query).items()}
        self.token = headers.get("Authorization", "").removeprefix("Bearer ")

    def respond(self):
        try:
            return self.route()
        except Reply as reply:
            return reply

    def route(self):
        if self.url == "/api/repos/create":
            return self.create(json.loads(self.body))
        if self.url == "/api/validate-yaml":
            too_large = len(json.loads(self.body)["content"].encode()) > _LARGEST_CARD
            return Reply(413 if too_large else 200, {"errors": [], "warnings": []})
        if match := re.fullmatch(r"/storage/(\w+)/(.+)/(\w+)", self.url):
            return self.storage(self.hub.repos[match[1], match[2]], match[3])
        match = _ROUTE.fullmatch(self.url)
        if not match:
            raise refusal(404, "NoSuchRoute")
        kind, self.id, action, revision, path = match.groups()
        self.kind, self.path = kind or "model", unquote(path or "")
        self.repo = self.visible_repo()
        self.revision = "main" if action == "lfs" else unquote(revision or "main")
        self.commit = self.repo.resolve(self.revision)
        if not self.commit:
            raise refusal(404, "RevisionNotFound")
        handler = getattr(self, f"on_{action or 'revision'}".replace("-", "_"), None)
        return handler() if handler else refusal(404, "NoSuchRoute")

    def visible_repo(self):
        repo, member = self.hub.repos.get((self.kind, self.id)), self.token in (WRITER, READER)
        if not repo or (repo.private and not member):
            raise refusal(404 if member or self.token == STRANGER else 401, "RepoNotFound")
        if repo.gated and not member:
            raise refusal(403, "GatedRepo")
        return repo

    def require_write(self, proposing=False):
        if self.token not in (WRITER, READER, STRANGER):
            raise refusal(401, "Unauthorized")
        if self.token != WRITER and not proposing:
            raise refusal(403, "Forbidden")

    def require_branch(self):
        self.require_write("create_pr" in self.query or self.revision.startswith("refs/pr/"))
        if self.revision not in self.repo.branches:
            raise refusal(404, "RevisionNotFound")

    @property
    def page(self):
        return f"{self.hub.url}{'/datasets' * (self.kind == 'dataset')}/{self.id}"

    def create(self, asked):
        self.require_write()
        self.kind, self.id = asked.get("type", "model"), f"{asked['organization']}/{asked['name']}"
        if (self.kind, self.id) in self.hub.repos:
            return Reply(409, {"url": self.page})
        private = asked.get("visibility") == "private" or bool(asked.get("private"))
        self.hub.create(self.id, {".gitattributes": ATTRIBUTES}, self.kind, private=private)
        return Reply(200, {"url": self.page})

    def on_revision(self):
        info = {"id": self.id, "sha": self.commit, "private": self.repo.private}
        if "expand" not in self.query:
            info["siblings"] = [{"rfilename": path} for path in self.repo.tree(self.commit)]
        return Reply(200, info)

    def on_auth_check(self):
        return Reply(200, {})

    def on_refs(self):
        def refs(kind, named):
            return [
                {"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": commit}
                for name, commit in named.items()
                if not name.startswith("refs/")
            ]

        branches, tags = refs("heads", self.repo.branches), refs("tags", self.repo.tags)
        return Reply(200, {"branches": branches, "tags": tags, "converts": []})

    def on_discussions(self):
        common = {"status": "open", "isPullRequest": True, "createdAt": "2026-01-01T00:00:00.000Z"}
        found = [
            {"num": number, "title": title, "repo": {"name": self.id, "type": self.kind}, **common}
            for number, title in enumerate(self.repo.pull_requests, 1)
        ]
        return Reply(200, {"discussions": found, "count": len(found), "start": 0})

    def on_tree(self):
        recursive = self.query.get("recursive", "").lower() == "true"
        listed = [
            item
            for path, item in self.repo.listing(self.commit).items()
            if path.startswith(f"{self.path}/".lstrip("/"))
            and (recursive or path.rpartition("/")[0] == self.path)
        ]
        if self.path and not listed:
            raise refusal(404, "EntryNotFound")
        start = int(self.query.get("cursor", 0))
        end = start + self.hub.page_size
        link = f'<{self.hub.url}{self.url}?recursive={recursive}&cursor={end}>; rel="next"'
        return Reply(200, listed[start:end], {"Link": link} if listed[end:] else {})

    def on_paths_info(self):
        body = self.body.decode()
        asked = (json.loads(body) if body.startswith("{") else parse_qs(body))["paths"]
        listing = self.repo.listing(self.commit)
        return Reply(200, [listing[path] for path in asked if path in listing])

    def on_resolve(self):
        headers = {"X-Repo-Commit": self.commit}
        stored = self.repo.tree(self.commit).get(self.path)
        if not stored:
            raise refusal(404, "EntryNotFound", **headers)
        if not stored.lfs:
            return self.send_file(stored, headers)
        self.repo.large_files[stored.sha256] = stored
        linked = {"X-Linked-Etag": f'"{stored.etag}"', "X-Linked-Size": len(stored.content)}
        location = f"{self.storage_url(stored.sha256)}&commit={self.commit}"
        return Reply(302, b"", headers | linked | {"Location": location})

    def send_file(self, stored, headers):
        content, headers = stored.content, headers | {"ETag": f'"{stored.etag}"'}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start = int(wanted[1])
            part = content[start : int(wanted[2] or len(content)) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            return Reply(206, part, headers)
        return Reply(200, content, headers)

    def storage_url(self, sha256):
        return f"{self.hub.url}/storage/{self.kind}/{self.id}/{sha256}?signature=secret"

    def storage(self, repo, sha256):
        if self.method != "PUT":
            return self.send_file(repo.large_files[sha256], {"X-Repo-Commit": self.query["commit"]})
        stored = Stored(self.body, lfs=True)
        if stored.sha256 != sha256:
            raise refusal(400, "BadDigest")
        repo.large_files[sha256] = stored
        self.hub.uploads.append(sha256)
        return Reply(200)

    def on_preupload(self):
        self.require_branch()
        asked, files = json.loads(self.body), []
        ignored = asked.get("gitIgnore", "").split() or self.repo.lines(".gitignore", self.commit)
        for path, size in ((file["path"], file["size"]) for file in asked["files"]):
            old = self.repo.tree(self.commit).get(path)
            mode = "lfs" if self.repo.is_lfs(path, size, self.commit) else "regular"
            ignore = any(fnmatch(path, pattern) for pattern in ignored)
            files.append(
                {"path": path, "uploadMode": mode, "shouldIgnore": ignore, "oid": old and old.etag}
            )
        return Reply(200, {"files": files})

    def on_lfs(self):
        self.require_write(proposing=True)
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.repo.large_files:
                item["actions"] = {"upload": {"href": self.storage_url(item["oid"])}}
        return Reply(200, {"transfer": "basic", "objects": objects})

    def on_commit(self):
        self.require_branch()
        header, *lines = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", self.commit) != self.commit:
            raise refusal(412, "A commit has happened since")
        if len(lines) > _FILES_IN_A_COMMIT:
            raise refusal(413, "TooManyFiles")
        changes = {line["value"]["path"]: self.change(**line) for line in lines}
        branch, reply = self.revision, {}
        if "create_pr" in self.query:
            self.repo.pull_requests.append(header["value"]["summary"])
            branch = f"refs/pr/{len(self.repo.pull_requests)}"
            self.repo.branches[branch] = self.commit
            reply["pullRequestUrl"] = f"{self.page}/discussions/{len(self.repo.pull_requests)}"
        commit = self.repo.commit(changes, branch)
        return Reply(
            200, reply | {"commitOid": commit, "commitUrl": f"{self.page}/commit/{commit}"}
        )

    def change(self, key, value):
        if key == "file":
            return Stored(base64.b64decode(value["content"]), lfs=False)
        if key == "lfsFile" and value["oid"] in self.repo.large_files:
            return self.repo.large_files[value["oid"]]
        if key == "deletedFile" and value["path"] in self.repo.tree(self.commit):
            return None
        raise refusal(404, "EntryNotFound")

    def on_tag(self):
        self.require_write()
        tag = json.loads(self.body)["tag"]
        if tag in self.repo.tags:
            raise refusal(409, "Tag exists")
        self.repo.tags[tag] = self.commit
        return Reply(200, {})
