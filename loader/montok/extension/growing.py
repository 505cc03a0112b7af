"""The three methods: from a base and text to a new `tokenizer.json`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from montok.extension.base import Base
from montok.extension.continuing import continue_bpe
from montok.extension.editing import with_merges
from montok.extension.expanding import content_of, usable, with_added_tokens
from montok.extension.plan import Request
from montok.extension.pretokens import pretokens_of
from montok.extension.splits import with_marks_joined
from montok.learning.counts.pretokens import parts_of
from montok.learning.sequences import Sequences
from montok.runtime.progress import Progress
from montok.text.scripts import written_in
from montok_manifests.errors import InputError


@dataclass(frozen=True)
class Grown:
    document: dict[str, Any]
    tokens: list[str]
    """The new ones, in the order of their ids, spelled as the vocabulary does."""
    names: list[str]
    """The same, as `token_to_id` takes them. An added token goes by its plain text."""


def grow(
    base: Base, chunks: Sequences, request: Request, script: str | None, progress: Progress
) -> Grown:
    expand = request.method == "expand"
    # Added tokens match before the split runs, so it need not keep them from spanning marks.
    pretokens = pretokens_of(chunks, (joined_if_possible(base) if expand else base), progress)
    if request.only_script and script:
        pretokens = _only(script, pretokens)
    learn = partial(continue_bpe, pretokens, base, request.add, request.min_frequency, progress)
    additions = learn(keep=partial(usable, base)) if expand else learn()
    tokens = [token for token, _ in additions]
    if expand:
        names = [content_of(base, token) for token in tokens]
        return Grown(with_added_tokens(base, additions), tokens, names)
    return Grown(with_merges(base, additions), tokens, tokens)


def joined_if_possible(base: Base) -> Base:
    try:
        return with_marks_joined(base)
    except InputError:
        return base


def _only(script: str, pretokens: Sequences) -> Sequences:
    parts = ([text.decode(errors="ignore") for text in part.texts] for part in parts_of(pretokens))
    wanted = [own for texts in parts for own in written_in(script, texts)]
    return pretokens._replace(weights=np.where(wanted, pretokens.weights, 0))
