"""Turn a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from montok_manifests.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that only `montok[extra]` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with the {extra} extra. Install it with: "
            f'pip install "montok[{extra}]" (in a clone: pip install ".[{extra}]")'
        ) from None
