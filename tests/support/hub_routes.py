"""The Hub's HTTP interface, as far as its clients use it here."""

import base64
import json
import re
import time
from dataclasses import dataclass, field
from fnmatch import fnmatch
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

from support.hub_repos import ATTRIBUTES, Stored
from support.hub_xet import as_xorb, reconstruction

WRITER, READER, STRANGER = "hf_writer_secret", "hf_reader_secret", "hf_stranger_secret"
"""Tokens that may write; read and open pull requests; and see public repos only."""
TRUSTED = "a_trusted_publishers_secret"

_REPO = r"(?:/api)?(?:/(dataset|model)s)?/([^/]+/[^/]+?)(?:\.git/info)?"
_ROUTE = re.compile(rf"{_REPO}(?:/([^/]+)(?:/([^/]+)/?(.*))?)?")
_LICENSES = ("apache-2.0", "mit", "cc-by-4.0", "other")  # Of the Hub's many.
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
            return self.validate_card(json.loads(self.body)["content"])
        if self.url == "/api/whoami-v2":
            return self.whoami()
        if self.url == "/oauth/token":
            return self.exchange(json.loads(self.body))
        if match := re.fullmatch(r"/xet/(\w+)/([^/]+/[^/]+)/(v\d/\w+|xorb)/?(.*)", self.url):
            return self.xet(self.hub.repos[match[1], match[2]], match[3], match[4])
        if match := re.fullmatch(r"/storage/(\w+)/(.+)/(\w+)", self.url):
            return self.storage(self.hub.repos[match[1], match[2]], match[3])
        match = _ROUTE.fullmatch(self.url)
        if not match:
            raise refusal(404, "NoSuchRoute")
        kind, self.id, action, revision, path = match.groups()
        self.kind, self.path = kind or "model", unquote(path or "")
        self.repo, self.argument = self.visible_repo(action), revision
        # For a pull request that is yet to be opened, the client sends `None`.
        has_none = action in ("lfs", "auth-check") or revision == "None"
        self.revision = "main" if has_none else unquote(revision or "main")
        self.commit = self.repo.resolve(self.revision)
        if not self.commit:
            raise refusal(404, "RevisionNotFound")
        handler = getattr(self, f"on_{action or 'revision'}".replace("-", "_"), None)
        return handler() if handler else refusal(404, "NoSuchRoute")

    def visible_repo(self, action):
        repo, member = self.hub.repos.get((self.kind, self.id)), self.token in (WRITER, READER)
        if not repo or (repo.private and not member):
            raise refusal(404 if member or self.token == STRANGER else 401, "RepoNotFound")
        self.is_outside = repo.gated and not member
        if self.is_outside and action not in self.hub.open_when_gated:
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

    def validate_card(self, card):
        if len(card.encode()) > _LARGEST_CARD:
            return Reply(413, {"errors": [], "warnings": []})
        header = yaml.safe_load(card.split("---\n")[1]) if card.startswith("---\n") else {}
        licenses = header.get("license", [])
        if set([licenses] if isinstance(licenses, str) else licenses) - set(_LICENSES):
            return Reply(400, {"errors": [{"message": '"license" must be one of [...]'}]})
        return Reply(200, {"errors": [], "warnings": []})

    def whoami(self):
        self.require_write(proposing=True)
        token = {"role": "read" if self.token == READER else "write"}
        orgs = [] if self.token == STRANGER else [{"name": "org", "roleInOrg": "write"}]
        return Reply(200, {"name": "me", "orgs": orgs, "auth": {"accessToken": token}})

    def exchange(self, asked):
        """Trusted publishing."""
        if asked["subject_token"] != TRUSTED:
            return Reply(400, {"error": "invalid_grant", "error_description": "No claims match"})
        return Reply(200, {"access_token": WRITER, "expires_in": 3600})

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
        if self.argument == "write":
            self.require_write()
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
        for item in listed:
            if self.is_outside and "lfs" in item:
                item["lfs"]["oid"] = "*" * 64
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
        token = f"{self.hub.url}/api/{self.kind}s/{self.id}/xet-read-token/{self.commit}"
        linked |= {"X-Xet-Hash": stored.sha256, "Link": f'<{token}>; rel="xet-auth"'}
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

    def on_xet_read_token(self):
        url, expiry = f"{self.hub.url}/xet/{self.kind}/{self.id}", int(time.time()) + 3600
        body = {"casUrl": url, "accessToken": "xet_secret", "exp": expiry}
        names = "X-Xet-Cas-Url", "X-Xet-Access-Token", "X-Xet-Token-Expiration"
        return Reply(200, body, dict(zip(names, body.values(), strict=True)))

    def on_xet_write_token(self):
        self.require_branch()
        return self.on_xet_read_token()

    def xet(self, repo, action, hash):
        """Version 1 of the protocol, to which the client falls back."""
        if action == "v1/xorbs":
            self.hub.xet.add_xorb(hash.rpartition("/")[2], self.body)
            return Reply(200, {"was_inserted": True})
        if action == "v1/shards":
            for stored in self.hub.xet.files_of(self.body):
                repo.large_files[stored.sha256] = stored
                self.hub.uploads.append(stored.sha256)
            return Reply(200, {"result": 1})
        if action == "v1/reconstructions":
            if not self.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
                return Reply(416)
            url = self.hub.url + self.url.replace(action, "xorb")
            return Reply(200, reconstruction(repo.large_files[hash].content, url))
        if action == "xorb":
            return Reply(206, as_xorb(repo.large_files[hash].content)[0])
        raise refusal(404, "NoSuchRoute")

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
        if len(lines) > self.hub.files_in_a_commit:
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
