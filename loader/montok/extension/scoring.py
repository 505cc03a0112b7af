"""What an extension does to text: fertility before and after, and how much of it gets new ids."""

from typing import Any

from tokenizers import Tokenizer

from montok.extension.material import Sample
from montok.formats.extension_record import Extension
from montok.text.round_trip import encoded


def score(sample: Sample, before: Tokenizer, after: Tokenizer, record: Extension) -> dict[str, Any]:
    """An entry of `scores` in `summary.json`."""
    words = sum(len(document.split()) for document in sample.documents)
    old_tokens = new_tokens = changed = 0
    used: set[int] = set()
    for (_, olds), (_, news) in zip(
        encoded(before, sample.documents), encoded(after, sample.documents), strict=True
    ):
        for old, new in zip(olds, news, strict=True):
            old_tokens, new_tokens = old_tokens + len(old), new_tokens + len(new)
            changed += [record.id_map[id] for id in old] != new
            used.update(new)
    return {
        "text": sample.label,
        "documents": len(sample.documents),
        "words": words,
        "tokens_before": old_tokens,
        "tokens_after": new_tokens,
        "fertility_before": round(old_tokens / max(words, 1), 4),
        "fertility_after": round(new_tokens / max(words, 1), 4),
        "documents_changed": changed,
        "new_tokens_used": sum(token.id in used for token in record.tokens),
    }
