"""The two ways in which only the Hub can fail."""

from montok_manifests.errors import MontokError, NotFoundError


class AccessError(NotFoundError):
    """The Hub wants another token. Without one, it does not say whether the repo exists."""


class OfflineError(MontokError, ConnectionError):
    """The Hub cannot be reached or keeps failing, and the cache does not have the answer."""
