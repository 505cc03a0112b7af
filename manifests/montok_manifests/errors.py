"""Every error that montok raises on purpose. Each message says what to do next."""


class MontokError(Exception):
    """The base of all montok errors."""


class InputError(MontokError, ValueError):
    """An argument, a corpus or a manifest cannot be used as given."""


class NotFoundError(MontokError, LookupError):
    """The suite or the tokenizer does not exist."""


class ValidationError(MontokError):
    """A tokenizer failed a check, or a file differs from its manifest."""


class MissingExtraError(MontokError, ImportError):
    """The work needs an optional dependency."""
