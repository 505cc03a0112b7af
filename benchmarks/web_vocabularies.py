"""Vocabularies from crawled text: `web_vocabularies.py [NAME ...]`.

Tokens are those of FLORES devtest, except in `long`. `$MONTOK_TEST_DATA` names the corpora.

languages  Each language of `web/` at 8,192 entries, beside the `BpeTrainer` of `tokenizers`
thai       The large Thai corpus at 32,768, beside `--merges bytes --counting occurrences`
copies     `web/` with 3% of its pages copied 100 times, each copy with another date
long       Books and source code as whole documents, beside `--counting occurrences`
"""

import json
import random
import sysconfig
from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path

from tokenizers import Tokenizer

import montok
import trainers
from timing import run_benchmarks, run_montok

VOCAB = 8192
AS_STOCK = "--merges", "bytes", "--counting", "occurrences"
SAVINGS = {"tha_thai": 0.08, "mya_mymr": 0.25}
"""The share of the stock trainer's tokens to save. Other languages must be no worse."""

_runs = count()


def tokens(tokenizer: Tokenizer, documents: Sequence[str]) -> int:
    return sum(map(len, tokenizer.encode_batch_fast(documents, add_special_tokens=False)))


def devtest(data: Path, lang: str) -> list[str]:
    return list(trainers.lines(f"{data}/flores/devtest/{lang}.txt"))


def trained(
    data: Path, scratch: Path, corpus: Path, lang: str, *options: object, vocab: int = VOCAB
) -> Tokenizer:
    """With `--eval`, nothing is held out, so montok and the stock trainer read the same text."""
    out, dev = scratch / f"suite-{next(_runs)}", data / f"flores/dev/{lang}.txt"
    run_montok(
        "train", corpus, "--lang", lang, "--vocab", vocab, "--eval", dev, "--out", out, *options
    )
    return montok.load("bpe", lang, vocab, repo=out)


def row(label: str, before: int, after: int, most: float) -> None:
    change = after / before - 1
    verdict = "Holds" if change <= most else "MISSED"
    print(
        f"| {label} | {before:,} | {after:,} | {change:+.2%} | {verdict}: {most:+.1%} |", flush=True
    )


def languages(data: Path, scratch: Path) -> None:
    print("| Language | Stock trainer | montok | Change | Target |")
    for corpus in sorted((data / "web").glob("*.txt")):
        lang, text = corpus.stem, devtest(data, corpus.stem)
        stock = trainers.tokenizers(str(corpus), VOCAB, "marks")()
        ours = trained(data, scratch, corpus, lang)
        row(lang, tokens(stock, text), tokens(ours, text), -SAVINGS.get(lang, 0))


def thai(data: Path, scratch: Path) -> None:
    """The stock trainer needs over 10 GB here. With `AS_STOCK`, montok learns its merges."""
    print("| Corpus | Stock merges | montok | Change | Target |")
    train = partial(trained, data, scratch, data / "tha_thai.txt", "tha_thai", vocab=32768)
    text = devtest(data, "tha_thai")
    for label, size in (("25 MB", ("--size", "25mb")), ("161 MB", ())):
        row(label, tokens(train(*size, *AS_STOCK), text), tokens(train(*size), text), -0.06)


def copies(data: Path, scratch: Path) -> None:
    print("| Language | Without copies | With copies | Change | Target |")
    for corpus in sorted((data / "web").glob("*.txt")):
        lang, pages, rng = corpus.stem, list(trainers.lines(str(corpus))), random.Random(0)
        days = [date(2020, 1, 1) + timedelta(day) for day in range(100)]
        pages += [
            f"{day} {page}" for page in rng.sample(pages, len(pages) * 3 // 100) for day in days
        ]
        rng.shuffle(pages)
        (copied := scratch / corpus.name).write_text("\n".join(pages) + "\n", encoding="utf-8")
        before, after = (trained(data, scratch, text, lang) for text in (corpus, copied))
        row(lang, tokens(before, devtest(data, lang)), tokens(after, devtest(data, lang)), 0.01)


def long(data: Path, scratch: Path) -> None:
    """One document in eight is the test text. A change within 0.5% counts as none."""
    novels = trainers.lines(f"{data}/eng_latn.txt")
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    corpora = {
        "English novels": ["\n".join(islice(novels, 1000)) for _ in range(64)],
        "Python's library": [path.read_text(encoding="utf-8") for path in library],
    }
    print("| Corpus | By occurrences | By document | Change | Target |")
    for label, documents in corpora.items():
        rows = (json.dumps({"text": text}) + "\n" for n, text in enumerate(documents) if n % 8)
        (corpus := scratch / "long.jsonl").write_text("".join(rows), encoding="utf-8")
        for vocab in (1024, VOCAB):
            before, after = (
                tokens(
                    trained(data, scratch, corpus, "eng_latn", *how, vocab=vocab), documents[::8]
                )
                for how in (("--counting", "occurrences"), ())
            )
            row(f"{label}, {vocab:,}", before, after, 0.005)


if __name__ == "__main__":
    run_benchmarks(__doc__, languages, thai, copies, long)
