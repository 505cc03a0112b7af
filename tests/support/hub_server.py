"""A loopback Hub for the real, unpatched clients, with faults on demand.

The clients take their address on import, so they run in processes of their own:

    with serving() as hub, hub.client(tmp_path, WRITER) as client:
        client(publish, suite, "org/suite")
        subprocess.run(command, env=hub.environment(tmp_path, WRITER))
        assert "index.jsonl" in hub.repo("org/suite").files()
"""

import json
import multiprocessing
import os
import re
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from support.hub_repos import Repo
from support.hub_routes import READER, STRANGER, WRITER, Reply, Request
from support.hub_xet import XetStore

__all__ = ["READER", "STRANGER", "WRITER", "serving"]


@dataclass
class _Injected:
    pattern: str
    fault: object
    times: float
    after: int


class Hub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.page_size = 1000
        self.files_in_a_commit = 1000
        self.open_when_gated = ()  # The requests that a gated repo answers for anyone.
        self.transport = "lfs"  # Or "xet", for the clients that start from now on.
        self.xet = XetStore()
        self.requests = []  # As "GET /api/datasets/org/name/refs".
        self.uploads = []  # The SHA-256 of each large file received.
        self.bytes_sent = 0
        self.faults = []
        self.lock = threading.RLock()
        self.closing = threading.Event()

    def create(self, id, files, kind="dataset", **options):
        repo = self.repos[kind, id] = Repo(**options)
        repo.commit(files)
        return repo

    def repo(self, id, kind="dataset"):
        return self.repos[kind, id]

    def inject(self, pattern, fault, times=1, after=0):
        """Let `fault(respond)` reply to requests that match, once `after` of them have passed.

        Calling `respond` does what the request asks. Returning None drops the connection.
        """
        self.faults.append(_Injected(pattern, fault, times, after))

    def hang(self, respond):
        self.closing.wait()

    def environment(self, home, token=None, **more):
        """For a child process."""
        ours = re.compile("HF_|HUGGING|TRANSFORMERS_|MONTOK_(REPO|HUB)|.*_PROXY$", re.IGNORECASE)
        inherited = {key: value for key, value in os.environ.items() if not ours.match(key)}
        settings = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": str(int(self.transport != "xet")),
            "HF_XET_XORB_COMPRESSION_POLICY": "none",
            "HF_XET_CLIENT_RETRY_BASE_DELAY": "1ms",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            # A request for any other host comes here too, and fails.
            "http_proxy": self.url,
            "https_proxy": self.url,
            "no_proxy": "127.0.0.1",
        }
        return inherited | settings | ({"HF_TOKEN": token} if token else {}) | more

    @contextmanager
    def client(self, home, token=None, **more):
        """A process that stays: `client(function, *arguments)` returns or raises what that does."""
        environment = self.environment(home, token, **more)
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, _adopt, (environment,)) as process:
            yield lambda *call, **options: process.submit(*call, **options).result()

    def reply_to(self, line, request):
        def respond():
            with self.lock:
                return request.respond()

        with self.lock:
            self.requests.append(line)
            fault = self._fault_for(line)
        return fault(respond) if fault else respond()

    def _fault_for(self, line):
        for injected in self.faults:
            if injected.times and re.search(injected.pattern, line):
                injected.after -= 1
                if injected.after < 0:
                    injected.times -= 1
                    return injected.fault
        return None


@contextmanager
def serving(datasets=None):
    """`datasets` are there from the start, as `{"org/name": {path: content}}`."""
    with Hub() as hub:
        for id, files in (datasets or {}).items():
            hub.create(id, files)
        thread = threading.Thread(target=hub.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
            thread.join()


def failing(status, **headers):
    return lambda respond: Reply(status, b"<html>Something went wrong</html>", headers)


def dropping(respond):
    """The request never arrives."""


def losing_the_reply(respond):
    respond()


def garbling(respond):
    reply = respond()
    return replace(reply, body=reply.body[::-1])


def run_cli(*arguments, **environment):
    """For `client`: the exit status and the output of a `montok` command."""
    from click.testing import CliRunner

    from montok_publisher.cli import main

    runner = CliRunner(env=environment, catch_exceptions=False)
    result = runner.invoke(main, list(map(str, arguments)))
    return result.exit_code, result.output


def run_cli_without_waiting(*arguments, **environment):
    """`run_cli`, and the seconds of each pause that it would have made."""
    pauses = []
    with mock.patch("time.sleep", pauses.append):
        return *run_cli(*arguments, **environment), pauses


def _adopt(environment):
    os.environ.clear()
    os.environ.update(environment)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self):
        with suppress(ConnectionError):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:  # The client was killed.
                return
            request = Request(self.server, self.command, self.path, self.headers, body)
            if reply := self.server.reply_to(f"{self.command} {self.path}", request):
                self.send(reply)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def send(self, reply):
        body, headers = reply.body, reply.headers
        if not isinstance(body, bytes):
            body, headers = (
                json.dumps(body).encode(),
                {"Content-Type": "application/json"} | headers,
            )
        self.send_response(reply.status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)
