"""The card of a model whose vocabulary montok has changed.

montok's sections come first, and the base model's own text follows below a marker.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from montok_cards.front_matter import as_list, split_card, with_metadata, with_text
from montok_cards.markdown import code
from montok_manifests.languages import language_name

CARD = "README.md"
TRAINING = "Training"
"""The title of the section that says whether the new rows have been trained."""
RESULTS = "Results"
"""The title of the section that compares the model with its base."""

NEEDS_TRAINING = (
    "Continued training is required: until the new rows are trained, the resized model is often "
    "worse at the language than its base."
)
NEEDS_NO_TRAINING = (
    "No training is needed after a trim: on text whose tokens were all kept, the hidden states are "
    "the same as before."
)

_END = "<!-- The sections above were written by montok. What follows describes the base model. -->"
# A path is absolute, starts with a dot or a tilde, or has more parts than a Hub id has.
_LOCAL_PATH = re.compile(r"(\.{0,2}|~|[A-Za-z]:)[/\\].+|[^:\s]+(\\|/[^/]+/).*")
_LISTS_WITH_PATHS = ("base_model", "datasets", "tags")
_LEFT_OUT = "*(code for the base model left out)*"
_LOADING_SPAN = re.compile(r"`[^`\n]*(from_pretrained|pipeline|Transformer)\([^`\n]*`")


@dataclass(frozen=True)
class VocabularyChange:
    """What resizing did. It names no local folder or corpus, because a card gets published."""

    method: str
    base: str | None
    """The base model's Hub id, if it came from the Hub."""
    languages: Sequence[str]
    tokens: tuple[int, int]
    """The number of tokens before and after."""
    rows: tuple[int, int]
    new_tokens: int
    ids_moved: bool
    initialisers: Sequence[str]
    model_class: str | None
    """The class that loads the model: one of transformers, or `SentenceTransformer`."""


def with_change(card: bytes | None, change: VocabularyChange) -> bytes:
    """Turn the base model's card, if there is one, into the card of the resized model."""
    card, (before, after) = without_local_paths(card or b""), change.tokens
    stated, _ = split_card(card)
    verb = {"trim": "trimmed", "swap": "swapped"}.get(change.method, "extended")
    # The base's benchmark scores are not this model's.
    metadata: dict[str, object] = {"model-index": None, "new_version": None}
    if change.languages:
        # After a trim or a swap, the base's languages have lost their tokens.
        kept = as_list(stated.get("language")) if verb == "extended" else []
        added = dict.fromkeys(lang[:3] for lang in change.languages)
        metadata["language"] = [*kept, *(lang for lang in added if lang not in kept)]
    if change.base:
        metadata["base_model"] = [change.base.partition("@")[0]]

    base = code(change.base) if change.base else "the base model"
    lines = [
        f"montok {verb} the vocabulary of {base}, and resized the model to fit.\n",
        f"- Tokens: {before:,} before and {after:,} now, with {change.new_tokens:,} new and "
        f"{before + change.new_tokens - after:,} removed.",
        f"- Embedding rows: {change.rows[0]:,} before and {change.rows[1]:,} now. "
        "Resizing changed neither the rows of the tokens that stayed nor any other weight.",
    ]
    if change.ids_moved:
        lines.append("- Token ids have moved, so use only the tokenizer in this folder.")
    initialised = f"New rows were initialised with {' and '.join(map(code, change.initialisers))}."
    lines.append(f"- {initialised if change.new_tokens else NEEDS_NO_TRAINING}")
    names = ", ".join(map(language_name, change.languages))
    card = with_metadata(card, metadata)
    card = with_section(card, f"Vocabulary {verb}{names and ' for '}{names}", "\n".join(lines))
    card = with_section(with_section(card, RESULTS, ""), "Use", _usage(change.model_class))
    return with_section(card, TRAINING, NEEDS_TRAINING) if change.new_tokens else card


def without_local_paths(card: bytes) -> bytes:
    """Remove the local paths by which `Trainer` names a base model or a dataset in a card.

    The metadata shows which paths these are. They are removed from the text as well.
    """
    stated, text = split_card(card)
    lists = {key: as_list(stated.get(key)) for key in _LISTS_WITH_PATHS}
    names = map(str, lists["base_model"] + lists["datasets"])
    if not (paths := sorted(filter(_LOCAL_PATH.fullmatch, names), key=len, reverse=True)):
        return card
    path = "|".join(map(re.escape, paths))
    kept = {key: [v for v in lists[key] if not re.search(path, str(v))] for key in lists}
    markdown = re.sub(rf"\[({path})\]\(\S*?\)|{path}", "*(a local path)*", text.decode())
    return with_text(with_metadata(card, kept), f"{markdown}\n")


def with_section(card: bytes | None, title: str, markdown: str) -> bytes:
    """Add a section after montok's other sections, replacing any of the same title.

    `markdown` is not escaped, and may have headings from `###` down. If it is empty, the section
    is only removed.
    """
    ours, found, theirs = split_card(card or b"")[1].decode().partition(_END)
    if not found:
        ours, theirs = "", ours
    sections = [section.strip() for section in re.split(r"^(?=## )", ours, flags=re.MULTILINE)]
    kept = [each for each in sections if each.partition("\n")[0] not in ("", f"## {title}")]
    new = [f"## {title}", markdown.strip()] if markdown else []
    blocks = [*kept, *new, _END, _without_code(theirs.strip("\n"))]
    return with_text(card or b"", "\n\n".join(blocks).rstrip() + "\n")


def _usage(model_class: str | None) -> str:
    """A snippet that loads the resized model, or only its tokenizer if the class is unknown."""
    imports = "from transformers import AutoTokenizer"
    loads = "tokenizer = AutoTokenizer.from_pretrained(path)"
    if model_class == "SentenceTransformer":
        imports = "from sentence_transformers import SentenceTransformer"
        loads = "model = SentenceTransformer(path)"
    elif model_class and model_class.isidentifier():
        imports += f", {model_class}"
        loads += f"\nmodel = {model_class}.from_pretrained(path)"
    path = 'path = "."  # This folder, or the id of the Hub repo that holds it.'
    return f"```python\n{imports}\n\n{path}\n{loads}\n```"


def _without_code(markdown: str) -> str:
    """Remove the code from the base model's text, because that code loads the base.

    Citations stay.
    """
    from markdown_it import MarkdownIt

    lines = markdown.split("\n")
    for block in reversed(MarkdownIt().parse(markdown)):
        is_code = block.type in ("fence", "code_block") or "<pre" in block.content[:200]
        if is_code and block.map and not re.match(r"\s*@\w+\s*\{", block.content):
            lines[slice(*block.map)] = [_LEFT_OUT]
    return _LOADING_SPAN.sub(_LEFT_OUT, "\n".join(lines))
