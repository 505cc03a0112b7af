"""What must hold on this side before anything is compared with the Hub."""

from pathlib import Path

from huggingface_hub import get_token

from montok.hub.calling import call
from montok.hub.errors import AccessError
from montok.hub.repo import HubRepo
from montok.progress import Progress
from montok.store import FolderStore, open_store
from montok_manifests.errors import InputError, ValidationError
from montok_publisher.upload.delivery import Destination
from montok_publisher.validation import validate_suite


def open_folder(folder: str | Path) -> FolderStore:
    # An unset shell variable gives "", which would mean $MONTOK_REPO.
    if not folder:
        raise InputError("The suite to publish has no name. Give its folder.")
    return open_store(folder)


def require_token(repo: HubRepo, to: Destination) -> None:
    """Before a long validation. The token is not kept: that of trusted publishing expires."""
    if not to.dry_run and not call(repo, lambda: bool(get_token())):
        raise AccessError(
            f"Publishing to {repo} takes a token. Run `hf auth login`, or set HF_TOKEN."
        )


def require_valid(folder: Path, progress: Progress) -> None:
    if faults := validate_suite(folder, progress=progress).faults:
        more = f" `montok validate` shows all {len(faults)} faults." if faults[1:] else ""
        raise ValidationError(f"Nothing was sent: {faults[0]}{more}")
