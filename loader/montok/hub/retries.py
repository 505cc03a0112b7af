"""Call the Hub's client with what it lacks: timeouts, retries and errors that name the fix.

One cause gives one error, whether a suite, a model or a corpus was asked for.
"""

import logging
import math
import os
import random
import re
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any, TypeVar

from huggingface_hub import constants, errors, get_session
from huggingface_hub.utils import httpx, parse_ratelimit_headers  # type: ignore[attr-defined]

from montok.hub.repo import HubAddress
from montok_manifests.errors import (
    AccessError,
    InputError,
    MontokError,
    NotFoundError,
    OfflineError,
)

_log = logging.getLogger(__name__)

ATTEMPTS = 8  # Over about a minute.
# The Hub itself gives up on a request after a minute.
DEFAULT_TIMEOUT = 90

T = TypeVar("T")


def call(repo: HubAddress, action: Callable[[], T], attempts: int = ATTEMPTS) -> T:
    """Run `action` until it gets through. It must be safe to repeat after a reply was lost."""
    attempt = 1
    while True:
        try:
            with _timeouts(timeout()), _without_signatures():
                return action()
        except MontokError:
            raise
        except Exception as error:  # The client's errors share no base class.
            cause = _root(error)
            if attempt == attempts or not _may_pass(cause):
                reason = str(cause).strip().rstrip(".")
                other = MontokError(f"Cannot use {repo}: {reason}. Fix that, and rerun.")
                raise _explained(repo, cause) or other from None
            seconds = _wait(cause, attempt)
            _log.warning("%s. Trying again in %.0f s.", _trouble(cause), math.ceil(seconds))
        time.sleep(seconds)
        attempt += 1


@contextmanager
def explaining(repo: HubAddress) -> Iterator[None]:
    """The errors of `call`, for a stream, which cannot be repeated. Any other error passes."""
    try:
        yield
    except MontokError:
        raise
    except Exception as error:
        cause = _root(error)
        # In a stream, broken JSON is the data's own and not a gateway's.
        if not isinstance(cause, JSONDecodeError) and (explained := _explained(repo, cause)):
            raise explained from None
        raise


def timeout() -> float:
    """The seconds for which a connection may stay silent."""
    text = os.environ.get("MONTOK_HUB_TIMEOUT") or DEFAULT_TIMEOUT
    try:
        if 0 < float(text) < 10**6:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"MONTOK_HUB_TIMEOUT is {text!r}. Set it to a number of seconds, or unset it.")


def status_of(error: BaseException) -> int | None:
    if isinstance(error, errors.HfHubHTTPError):
        return error.response.status_code
    match = is_from_xet(error) and re.search(r"HTTP status \w+ error \((\d{3})", str(error))
    return int(match[1]) if match else None


def is_from_xet(error: BaseException) -> bool:
    """hf_xet makes its own requests, and raises built-in errors with the status in their text."""
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return callers[-1:] in (["_upload_xet_files"], ["xet_get"])


def may_be_too_large(error: BaseException) -> bool:
    """A request that takes too long may also end in a gateway's error, or a closed connection."""
    cut_off = httpx.ReadTimeout, httpx.WriteTimeout, httpx.ReadError, httpx.RemoteProtocolError
    return isinstance(error, cut_off) or status_of(error) in (408, 413, 500, 502, 504)


@contextmanager
def _timeouts(seconds: float) -> Iterator[None]:
    """Most calls take no timeout, and a client of our own would drop a user's proxy settings."""

    def limit(request: Any) -> None:
        limits = request.extensions.get("timeout", {})
        request.extensions["timeout"] = {phase: limits[phase] or seconds for phase in limits}

    hooks = get_session().event_hooks["request"]
    hooks.append(limit)
    try:
        yield
    finally:
        hooks.remove(limit)


@contextmanager
def _without_signatures() -> Iterator[None]:
    """The client logs the address of a request that it retries, and that of a file is signed."""

    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = re.sub(r"(https?://\S+?)\?\S+", r"\1", record.getMessage()), ()
        return True

    handlers = list(logging.getLogger("huggingface_hub").handlers)
    for handler in handlers:
        handler.addFilter(redact)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(redact)


def _root(error: BaseException) -> BaseException:
    """The client wraps a failed request in errors of many kinds."""
    requests = errors.HfHubHTTPError, errors.OfflineModeIsEnabled, httpx.TransportError
    cause: BaseException | None = error
    while cause and not isinstance(cause, requests):
        cause = cause.__cause__
    return cause or error


def _may_pass(error: BaseException) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    if is_from_xet(error):
        # A download's errors are all RuntimeErrors.
        return isinstance(error, ConnectionError | TimeoutError) or "Request" in str(error)
    # The client parses the reply to a card before it looks at the status: a gateway sends HTML.
    return isinstance(error, httpx.TransportError | JSONDecodeError)


def _wait(error: BaseException, attempt: int) -> float:
    # Chance keeps publishers that failed together from coming back together.
    pause = 2.0**attempt * random.uniform(0.15, 0.3)
    if isinstance(error, errors.HfHubHTTPError):
        headers = error.response.headers
        if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
            return limit.reset_in_seconds + pause
        if headers.get("Retry-After", "").isdecimal():
            return int(headers["Retry-After"]) + pause
    return pause


def _trouble(error: BaseException) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return "The Hub did not answer in time"
    if is_from_xet(error) and not status_of(error):
        return "The Hub's Xet storage cannot be reached"
    if isinstance(error, httpx.TransportError):
        return f"The Hub cannot be reached ({type(error).__name__})"
    if status_of(error) == 429:
        return "The Hub's rate limit is used up"
    return f"The Hub is failing ({status_of(error) or 'its reply is not JSON'})"


def _explained(repo: HubAddress, error: BaseException) -> MontokError | None:
    """The client's own messages hold addresses, and those of uploads are signed: leave them out."""
    status = status_of(error)
    if _may_pass(error) or isinstance(error, errors.OfflineModeIsEnabled):
        fix = "Unset it" if constants.is_offline_mode() else "Check the connection, or wait"
        return OfflineError(f"{_trouble(error)}. {fix}, and run again to reach {repo}.")
    address = error.response.url.path if isinstance(error, errors.HfHubHTTPError) else ""
    if address.endswith("/oauth/token"):
        return AccessError(
            f"No access to {repo}: the Hub refused trusted publishing{_said(error)}. In the repo's "
            "settings, name this repository as a trusted publisher, and give no branch: a release "
            "runs on a tag. Or set HF_TOKEN and unset HF_OIDC_RESOURCE."
        )
    if isinstance(error, errors.GatedRepoError):
        return AccessError(
            f"No access to {repo}: it is gated. Ask for access on its page, then `hf auth login`."
        )
    if status == 401:
        return AccessError(
            f"No access to {repo}: it is private or does not exist, and there is no valid token. "
            "Check the name, then run `hf auth login` or set HF_TOKEN."
        )
    if status == 403:
        return AccessError(
            f"No access to {repo}: the token does not allow this{_said(error)}. "
            "Use one that does. If you are publishing and may only read, pass --pr."
        )
    if isinstance(error, errors.OIDCError):
        return AccessError(f"No access to {repo}: trusted publishing gave no token. {error}")
    if isinstance(error, errors.RepositoryNotFoundError):
        return NotFoundError(
            f"The Hub has no {repo.kind} {repo} that this token can see. Check the name."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return NotFoundError(f"{repo} has no such branch, tag or commit. Its page lists them.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return NotFoundError(f"The Hub has no such file for {repo}. Check the address.")
    if status:
        return MontokError(
            f"The Hub refused a request for {repo} with status {status}{_said(error)}. "
            "Check the repo's page, and run again."
        )
    return None


def _said(error: BaseException) -> str:
    message = getattr(error, "server_message", None)
    return f" ({message})" if message else ""
