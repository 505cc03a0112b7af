"""A loopback Hub that serves dataset repos to the real, unpatched clients."""

import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "a" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self, repos):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos = repos  # {"org/name": {path: content}}
        self.bytes_sent = 0

    def environment(self, home):
        """For a child process: the clients read these on import."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        return inherited | {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }


@contextmanager
def serving(repos):
    with Hub(repos) as hub:
        thread = threading.Thread(target=hub.serve_forever)
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def route(self):
        url = urlsplit(self.path)
        pattern = r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([^/]+)/([^/]+)/?(.*))?"
        match = re.fullmatch(pattern, unquote(url.path))
        if not match or match[1] not in self.server.repos:
            return self.refuse("RepoNotFound")
        repo, action, revision, path = match.groups()
        files = self.server.repos[repo]
        if revision not in (None, "main", COMMIT):
            return self.refuse("RevisionNotFound")
        if action == "resolve":
            return self.send_file(files[path]) if path in files else self.refuse("EntryNotFound")
        if action == "tree":
            recursive = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            below = {
                p: e for p, e in entries(files).items() if p.startswith(f"{path}/".lstrip("/"))
            }
            listed = [e for p, e in below.items() if recursive or p.rpartition("/")[0] == path]
            return self.send_json(listed) if listed else self.refuse("EntryNotFound")
        if action == "paths-info":
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            asked = (json.loads(body) if body.startswith("{") else parse_qs(body))["paths"]
            return self.send_json([e for p, e in entries(files).items() if p in asked])
        siblings = [{"rfilename": path} for path in files]
        return self.send_json({"id": repo, "sha": COMMIT, "siblings": siblings})

    do_GET = do_HEAD = do_POST = route

    def send_file(self, content):
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start = int(wanted[1])
            part = content[start : int(wanted[2] or len(content)) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            return self.reply(206, part, headers)
        return self.reply(200, content, headers)

    def send_json(self, value):
        self.reply(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def refuse(self, code):
        self.reply(404, b"", {"X-Error-Code": code, "X-Repo-Commit": COMMIT})

    def reply(self, status, body, headers):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(body)
            with suppress(ConnectionError):
                self.wfile.write(body)


def entries(files):
    found = {}
    for path, content in files.items():
        for slash in re.finditer("/", path):
            folder = path[: slash.start()]
            found[folder] = {"type": "directory", "path": folder, "oid": COMMIT}
        found[path] = {"type": "file", "path": path, "size": len(content), "oid": COMMIT}
    return found
