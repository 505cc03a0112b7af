"""`tokenizers`' ParityBpeTrainer with montok's pipeline: `parity_bpe.py TRAIN DEV VOCAB SAVE_TO`.

TRAIN and DEV are folders with a file for each language.
"""

import sys
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from montok.text.splits import SPLITS
from trainers import SPECIAL, lines

if __name__ == "__main__":
    train, dev, vocab, save_to = sys.argv[1:]
    names = sorted(path.name for path in Path(train).iterdir())
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.decoder = normalizers.NFC(), decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLITS["marks"].pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.ParityBpeTrainer(
        num_merges=int(vocab) - len(alphabet) - len(SPECIAL),
        min_frequency=2,
        special_tokens=SPECIAL,
        initial_alphabet=alphabet,
        show_progress=False,
    )
    trainer.train_from_iterator(
        tokenizer,
        train_iterators=[lines(f"{train}/{name}") for name in names],
        dev_iterators=[lines(f"{dev}/{name}") for name in names],
    )
    tokenizer.save(save_to)
