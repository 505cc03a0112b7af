"""Publish to the Hugging Face Hub. docs/publishing.md describes what each function promises.

Nothing is remembered between commits or between runs. Each commit is worked out from what the
branch holds at that moment, and names that as its parent. So a rerun, a retry after a lost reply
and a race with another publisher are all the same case.
"""

from montok_publisher.upload.model import publish_model
from montok_publisher.upload.remote import RemoteSuite, read_suite
from montok_publisher.upload.suite import publish
from montok_publisher.upload.tags import tag_commit
from montok_publisher.upload.transfer import Destination, Outcome, Plan

__all__ = [
    "Destination",
    "Outcome",
    "Plan",
    "RemoteSuite",
    "publish",
    "publish_model",
    "read_suite",
    "tag_commit",
]
