"""With `bytes` and `occurrences`, the result equals BpeTrainer's, merge for merge and id for id."""

import random
import unicodedata
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import montok
from montok.corpus import Corpus
from montok.runtime.workers import Resources
from montok.text.pipeline import Pipeline
from montok_publisher.build import train
from montok_publisher.job import Job
from montok_publisher.trainers.bpe import shared_bpe
from montok_publisher.trainers.shared import Needs, SharedText
from support import ENGLISH, SPECIAL, batches_of, lines_of, model_of, stock_bpe

AS_STOCK = {"merges": "bytes", "counting": "occurrences"}


def our_bpe(documents, vocab, *, min_frequency=2, special=SPECIAL, **options):
    pipeline = Pipeline(special_tokens=special, **options)
    arguments = batches_of(documents), [Needs(bpe_size=vocab)], pipeline, min_frequency, Resources()
    return shared_bpe(SharedText(*arguments, **AS_STOCK))


@settings(max_examples=150)
@given(
    st.lists(st.text("aab é", max_size=40), max_size=10), st.integers(258, 320), st.integers(0, 3)
)
def test_ties_and_runs_resolve_as_in_tokenizers(documents, vocab, min_frequency):
    ours = our_bpe(documents, vocab, min_frequency=min_frequency)
    assert model_of(ours.tokenizer) == model_of(
        stock_bpe(documents, vocab, min_frequency=min_frequency)
    )


@pytest.mark.parametrize("pretokenizer", ["marks", "gpt2", r"\p{L}{1,4}|\s"])
@pytest.mark.parametrize("normalize", ["nfc", "none"])
def test_text_of_every_unicode_class_trains_and_encodes_alike(pretokenizer, normalize):
    rng, by_category = random.Random(0), defaultdict(list)
    for character in map(chr, range(0x20000)):
        by_category[unicodedata.category(character)].append(character)
    del by_category["Cs"]
    alphabet = [c for group in by_category.values() for c in rng.choices(group, k=4)] + [" "] * 20
    words = ["".join(rng.choices(alphabet, k=rng.randint(1, 6))) for _ in range(600)]
    documents = ["".join(rng.choices(words, k=15)) for _ in range(400)]
    options = {"pretokenizer": pretokenizer, "normalize": normalize}

    ours, stock = our_bpe(documents, 2000, **options), stock_bpe(documents, 2000, **options)
    saved = ours.tokenizer
    assert model_of(saved) == model_of(stock)
    assert [saved.encode(d).ids for d in documents] == [stock.encode(d).ids for d in documents]


def test_a_cut_equals_training_to_that_size():
    documents = lines_of(ENGLISH)
    largest = our_bpe(documents, 390)
    for size in range(258, 391, 11):
        assert model_of(largest.cut(size).tokenizer) == model_of(stock_bpe(documents, size))


@pytest.mark.parametrize("size", range(260, 300, 3))
def test_a_special_token_that_the_text_contains_keeps_its_one_id(size):
    documents = ["the<|endoftext|>then <|endoftext|> other", "thethe he"] * 3 + lines_of(ENGLISH)
    options = {"special": ("<|endoftext|>", "he", "the"), "pretokenizer": r"\S+"}
    ours = our_bpe(documents, 300, **options).cut(size).tokenizer
    assert model_of(ours) == model_of(stock_bpe(documents, size, **options))


@pytest.mark.parametrize(
    ("lang", "size", "vocab"),
    [
        ("ben_beng", None, 32768),
        ("zho_hans", None, 32768),
        ("tha_thai", "3mb", 24576),
        ("vie_latn", "20mb", 49152),
    ],
)
def test_real_text_gives_the_merges_of_tokenizers(real_data, tmp_path, lang, size, vocab):
    path = real_data / f"{lang}.txt"
    flores = Corpus(real_data / "flores" / "dev" / f"{lang}.txt")
    made = train(Job(Corpus(path), lang, [vocab], size=size, eval=flores, **AS_STOCK), tmp_path)
    documents = lines_of(path)[: made.tokenizers[0].corpus.documents]
    ours = montok.load("bpe", lang, vocab, repo=tmp_path)
    assert model_of(ours) == model_of(stock_bpe(documents, vocab))


def test_vietnamese_needs_no_more_tokens_than_published(real_data, tmp_path):
    flores = [real_data / "flores" / part / "vie_latn.txt" for part in ("dev", "devtest")]
    job = Job(Corpus(real_data / "vie_latn.txt"), "vie_latn", [16384, 32768], eval=Corpus(flores))
    lines = [line for path in flores for line in lines_of(path)]
    for entry, published in zip(train(job, tmp_path).tokenizers, (68_619, 67_011), strict=True):
        tokenizer = Tokenizer.from_file(str(tmp_path / entry.files[0].path))
        count = sum(map(len, tokenizer.encode_batch(lines, add_special_tokens=False)))
        assert entry.scores[0].tokens == count <= published * 1.01


def test_the_sozkz_recipe_is_only_options(real_data, tmp_path, cli):
    corpus, flores = real_data / "kaz_cyrl.txt", real_data / "flores/dev/kaz_cyrl.txt"
    options = "--lang kaz_cyrl --vocab 32000 --pretokenizer gpt2 --normalize none"
    options += " --merges bytes --counting occurrences"
    assert (
        cli("train", corpus, *options.split(), "--eval", flores, "--out", tmp_path).exit_code == 0
    )

    ours = montok.load("bpe", "kaz_cyrl", 32000, repo=tmp_path)
    stock = stock_bpe(lines_of(corpus), 32000, pretokenizer="gpt2", normalize="none")
    assert model_of(ours) == model_of(stock)
    sozkz = Tokenizer.from_file(str(real_data / "kazakh-bpe-32k.json"))
    assert list(map(ours.id_to_token, range(258))) == list(map(sozkz.id_to_token, range(258)))
    ours.model = sozkz.model
    lines = lines_of(flores)
    assert [e.ids for e in ours.encode_batch(lines)] == [e.ids for e in sozkz.encode_batch(lines)]
