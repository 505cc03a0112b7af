"""What an extension does to text: fertility before and after, and how much of it gets new ids."""

from typing import Any

from tokenizers import Tokenizer

from montok.evaluation.measuring import encoded
from montok.extension.material import Sample
from montok.extension.record import Extension


def score(sample: Sample, before: Tokenizer, after: Tokenizer, record: Extension) -> dict[str, Any]:
    """An entry of `scores` in `summary.json`."""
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
        "words": _words(sample),
        "tokens_before": old_tokens,
        "tokens_after": new_tokens,
        "fertility_before": _per_word(old_tokens, sample),
        "fertility_after": _per_word(new_tokens, sample),
        "documents_changed": changed,
        "new_tokens_used": sum(token.id in used for token in record.tokens),
    }


def fertility(sample: Sample, tokenizer: Tokenizer) -> float:
    batches = encoded(tokenizer, sample.documents)
    return _per_word(sum(len(ids) for _, batch in batches for ids in batch), sample)


def _words(sample: Sample) -> int:
    return sum(len(document.split()) for document in sample.documents)


def _per_word(tokens: int, sample: Sample) -> float:
    return round(tokens / max(_words(sample), 1), 4)
