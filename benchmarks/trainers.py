"""One run of a peer from file to merges: `trainers.py TRAINER CORPUS VOCAB SPLIT [SAVE_TO]`.

Prints the seconds of training. `marks` comes with NFC.
"""

import sys
import time
from collections.abc import Callable, Iterator

SPECIAL = ["<|endoftext|>", "<|padding|>"]
Trainer = Callable[[], object]


def lines(corpus: str) -> Iterator[str]:
    with open(corpus, encoding="utf-8") as file:  # noqa: PTH123
        yield from (line.removesuffix("\n") for line in file)


def tokenizers(corpus: str, vocab: int, split: str) -> Trainer:
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

    from montok.text.splits import SPLITS

    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=split == "gpt2")]
    if split == "marks":
        tokenizer.normalizer = normalizers.NFC()
        steps.insert(0, pre_tokenizers.Split(Regex(SPLITS[split].pattern), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab,
        min_frequency=2,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    return lambda: tokenizer.train_from_iterator(lines(corpus), trainer) or tokenizer


def gigabpe(corpus: str, vocab: int, split: str) -> Trainer:
    from gigabpe import train_bpe

    pretokenizer = {"gpt2": "bytelevel"}[split]
    options = {"special_tokens": SPECIAL, "min_frequency": 2, "pretokenizer": pretokenizer}
    return lambda: train_bpe([corpus], vocab, **options)


def rustbpe(corpus: str, vocab: int, split: str) -> Trainer:
    from rustbpe import Tokenizer

    from montok.text.splits import SPLITS

    pattern = SPLITS[split].pattern
    return lambda: Tokenizer().train_from_iterator(lines(corpus), vocab, pattern=pattern)


TRAINERS = {trainer.__name__: trainer for trainer in (gigabpe, rustbpe, tokenizers)}

if __name__ == "__main__":
    name, corpus, vocab, split, *save_to = sys.argv[1:]
    train, start = TRAINERS[name](corpus, int(vocab), split), time.perf_counter()
    result = train()
    print(time.perf_counter() - start)
    if save_to:
        result.save(save_to[0])
