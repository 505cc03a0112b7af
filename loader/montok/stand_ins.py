"""Files that a download or a clone leaves in place of the one that was meant."""

import re

from montok_manifests.errors import InputError

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html[ >])", re.IGNORECASE)


def refuse_stand_in(name: str, start: bytes) -> None:
    """`start` is the file's content, or its first hundred bytes or more."""
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer. `git lfs pull` fetches the file itself.")
    if _WEB_PAGE.match(start) and not name.lower().endswith((".html", ".htm")):
        raise InputError(
            f"{name} is a web page, as a failed download leaves. Fetch the raw file again, or if "
            "the page is meant, give it the suffix .html."
        )
