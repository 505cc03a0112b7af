"""What all work needs of the machine: files, threads, processes, progress and extras."""

# For `montok` to export: lazy_loader takes names only from within the package.
from montok_manifests.errors import *  # noqa: F403
