"""Whole characters and counting by document, against slow twins that follow the definitions."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import montok
from montok.formats.byte_level import BYTE_ALPHABET, bytes_of
from montok.learning import byte_merges, merging
from montok.learning.byte_merges import learn_byte_merges
from montok.learning.counts import documents as by_document
from montok.learning.counts import pretokens
from montok.learning.counts.pretokens import count_corpus
from montok.learning.merging import learn_merges
from montok.learning.sequences import SEVERAL, pack, padded, texts_of
from montok.text.pipeline import Pipeline
from montok_publisher import Job, train
from montok_publisher.trainers.shared import Needs, Trained
from support import batches_of, generated_lines, lines_of, stock_bpe, stock_pipeline, write_lines
from support.runtimes import (
    differing_in_llama_cpp,
    hard_texts,
    llama_cpp_on_path,  # noqa: F401
    needs_llama_cpp,
)
from support.training import shared_text, train_sizes

BYTE_LEVEL = ["bpe", "superbpe", "unigram", "fairbpe"]
CHARACTERS = "ab éжกขค中丰😀😁"
BYTE_IDS = np.arange(256, dtype=np.int32)


def is_text(token):
    return token.decode(errors="ignore").encode() == token


def starts_a_character(token):
    """Whether `token` is the first bytes of a single character, and not all of them."""
    completed = (token + filler * n for filler in (b"\x80", b"\xa0") for n in (1, 2, 3))
    return any(is_text(text) and len(text.decode()) == 1 for text in completed)


def slow_bpe(words, count, min_frequency=2):
    """The tokens that `count` merges make. `words` has (bytes, weight, origin or None)."""
    ids = {bytes([byte]): byte for byte in range(256)}
    words = [([bytes([byte]) for byte in text], *rest) for text, *rest in words]
    for _ in range(count):
        counts, origins = Counter(), defaultdict(set)
        for tokens, weight, origin in words:
            for pair in pairwise(tokens):
                counts[pair] += weight
                origins[pair].add(origin)
        candidates = [
            (-n, ids[left], ids[right], left, right)
            for (left, right), n in counts.items()
            if n >= min_frequency
            and (is_text(left + right) or starts_a_character(left + right))
            and (len(origins[left, right]) > 1 or None in origins[left, right])
        ]
        if not candidates:
            break
        *_, left, right = min(candidates)
        ids[left + right] = len(ids)
        for tokens, _, _ in words:
            for at in range(len(tokens)):
                if tokens[at : at + 2] == [left, right]:
                    tokens[at : at + 2] = [left + right]
    return list(ids)[256:]


def tokens_of(merges, tokens=None):
    tokens = dict(tokens or {byte: bytes([byte]) for byte in range(256)})
    for left, right, new in merges.tolist():
        tokens[new] = tokens[left] + tokens[right]
    return [tokens[new] for new in merges[:, 2].tolist()]


weighted_words = st.lists(
    st.tuples(
        st.text(CHARACTERS, min_size=1, max_size=25).map(str.encode),
        st.sampled_from([1, 1, 2, 3, 40]),
        st.sampled_from([None, 1, 1, 2, 2**32 + 1]),
    ),
    min_size=1,
    max_size=10,
)


@settings(max_examples=300)
@given(weighted_words, st.integers(1, 3), st.sampled_from([0, 30, 10**6]), st.booleans())
def test_the_engine_equals_its_slow_twin(words, threads, fewest_slots, guesses_wrong):
    texts, weights, origins = zip(*words, strict=True)
    origins = np.array([origin or SEVERAL for origin in origins])
    options = {"threads": threads, "whole_characters": True, "origins": origins}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(byte_merges, "FEWEST_SLOTS", fewest_slots)
        if guesses_wrong:
            patch.setattr(merging, "_likely_cut_off", lambda counts, _: int(counts.max(initial=0)))
        merges = learn_byte_merges(padded(texts, weights), BYTE_IDS, range(256, 316), 2, **options)
    assert tokens_of(merges) == slow_bpe(words, 60)


def test_an_extension_completes_the_partial_tokens_of_its_base_and_makes_no_others():
    first, second = "ก".encode(), "ข".encode()
    base = dict(enumerate([b" " + first[:2], first[2:], second[:2], second[2:]]))
    merges = learn_merges(pack([[0, 1, 2, 3]], [5]), range(4, 9), whole_characters=base)
    assert tokens_of(merges, base) == [b" " + first, second, b" " + first + second]


def slow_counts(documents, pipeline, most_distinct, bytes_per_origin):
    """Each pre-token's count, and the (document, part) that it occurs in, if there is only one."""
    stock, counts, places = stock_pipeline(pipeline.pretokenizer), Counter(), defaultdict(set)
    for document in documents:
        pieces = stock.pre_tokenizer.pre_tokenize_str(stock.normalizer.normalize_str(document))
        words = [bytes_of(piece) for piece, _ in pieces]
        unseen, counted, size = set(words), set(), 0
        is_long = len(unseen) > most_distinct
        for word in words:
            if not unseen:
                break
            if word in unseen:
                unseen.remove(word)
                part, size = size // bytes_per_origin, size + len(word)
                counted = set() if is_long else counted
            counts[word] += word not in counted
            counted.add(word)
            places[word].add((document, part))
    return counts, {word: own.pop() for word, own in places.items() if len(own) == 1}


@pytest.mark.parametrize(("pretokenizer", "threads"), [("marks", 1), ("gpt2", 3), (r"\w+", 2)])
def test_counting_by_document_equals_its_slow_twin(pretokenizer, threads, monkeypatch):
    monkeypatch.setattr(pretokens, "_MOST_CHUNK_BYTES", 2000)
    lines = generated_lines(3000)
    documents = [f"{line}, {line[:20]}. e\u0301 é" for line in lines[:300]]
    documents += [" ".join(lines[300:400]), " ".join(lines[400:450] * 3), *documents[:5]]
    documents.append(" ".join(f"{word}{word}x" for line in lines[450:] for word in line.split()))
    random.Random(0).shuffle(documents)
    pipeline = Pipeline(pretokenizer)
    limits = by_document.MOST_DISTINCT_IN_SHORT, by_document.BYTES_PER_ORIGIN
    counts, places = slow_counts(documents, pipeline, *limits)
    assert any(part for _, part in places.values())

    counted, origins = count_corpus(batches_of(documents, 9), pipeline, threads, by_document=True)
    words = texts_of(counted)
    assert dict(zip(words, counted.weights.tolist(), strict=True)) == counts
    pairs = {(places.get(w), origin) for w, origin in zip(words, origins.tolist(), strict=True)}
    assert (None, SEVERAL) in pairs
    assert len(pairs) == len({place for place, _ in pairs}) == len({origin for _, origin in pairs})


def thai_pages(count, seed=0):
    """Made-up words in Thai letters, with few spaces, and a few rare characters."""
    rng = random.Random(0)
    letters = [chr(code) for code in range(0xE01, 0xE2F)]
    words = ["".join(rng.choices(letters, k=rng.randint(2, 4))) for _ in range(400)]
    words += [chr(0x4E00 + 37 * n) for n in range(200)] + ["😀", "😁"]
    weights, rng = [1 / rank for rank in range(1, len(words) + 1)], random.Random(seed)

    def phrase():
        return "".join(rng.choices(words, weights, k=rng.randint(1, 3)))

    return [" ".join(phrase() for _ in range(rng.randint(5, 25))) for _ in range(count)]


def trained(folder, type, pages, vocab=900, **options):
    """For `fairbpe`, the pages are one of two languages."""
    (corpus := folder / "text").mkdir(parents=True)
    (dev := folder / "dev").mkdir()
    write_lines(corpus / "tha_thai.txt", pages)
    write_lines(dev / "tha_thai.txt", held := thai_pages(20, seed=1))
    if type == "fairbpe":
        write_lines(corpus / "tts_thai.txt", thai_pages(150, seed=2))
        write_lines(dev / "tts_thai.txt", [" ".join(page.split()[::-1]) for page in held])
        job = Job(corpus, "mul_zyyy", [vocab], type=type, balance=dev, **options)
    else:
        job = Job(corpus, "tha_thai", [vocab], type=type, eval=dev, **options)
    (entry,) = train(job, folder / "suite").tokenizers
    return entry.name, montok.load(entry.name, repo=folder / "suite")


def learned_tokens(tokenizer):
    tokens = map(tokenizer.id_to_token, range(2, tokenizer.get_vocab_size()))
    return [bytes_of(token) for token in tokens if token not in BYTE_ALPHABET]


@pytest.mark.parametrize("type", BYTE_LEVEL)
def test_no_token_joins_part_of_a_character_to_anything_else(tmp_path, type):
    def broken(merges):
        _, tokenizer = trained(tmp_path / merges, type, thai_pages(300), merges=merges)
        partial = [token for token in learned_tokens(tokenizer) if not is_text(token)]
        return partial if type == "unigram" else [t for t in partial if not starts_a_character(t)]

    assert broken("bytes") and not broken("characters")


@pytest.mark.parametrize("type", BYTE_LEVEL)
def test_a_string_that_one_page_repeats_in_many_words_is_no_token(tmp_path, type):
    secret = "ฮฮฬฬฮฮ"
    pages = thai_pages(300)
    pages[7] += "".join(f" {word}{secret} {secret} ฮา" for word in thai_pages(9, 3)[0].split()) * 9

    def leaks(counting):
        _, tokenizer = trained(tmp_path / counting, type, pages, counting=counting)
        return [token for token in learned_tokens(tokenizer) if secret[1:5].encode() in token]

    assert leaks("occurrences") and not leaks("documents")


def model_of(pages, type, vocab=900, **options):
    text = shared_text(pages, Needs(documents=True, bpe_size=2000), **options)
    ((_, result),) = train_sizes(text, type, [vocab])
    return result.file.content if isinstance(result, Trained) else result


@pytest.mark.parametrize("type", ["bpe", "unigram"])
def test_pages_that_repeat_themselves_count_once(type):
    pages = [f" {page}" for page in thai_pages(300)]
    pages[0] = "".join(pages[:1] + [f" {page}" for page in thai_pages(60, seed=4)])  # A long one.
    repeating = [page * 30 if number % 10 == 0 else page for number, page in enumerate(pages)]
    assert model_of(repeating, type) == model_of(pages, type, threads=3, batch=7)


def test_superbpe_counts_a_page_that_repeats_itself_once(tmp_path):
    pages = [f" {page}" for page in thai_pages(300) if page.count(" ") > 8]
    repeating = [page * 30 if number % 10 == 0 else page for number, page in enumerate(pages)]
    (_, once), (_, repeated) = (
        trained(tmp_path / str(n), "superbpe", text, transition=[0.7])
        for n, text in enumerate((pages, repeating))
    )
    assert learned_tokens(once) == learned_tokens(repeated)
    assert any(b" " in token[1:] for token in learned_tokens(once))


def test_a_corpus_too_small_to_tell_is_counted_by_occurrences():
    lines = generated_lines(by_document.FEWEST_ORIGINS)
    for documents, is_by_document in [(lines, True), (lines[1:], False), (lines[1:] * 3, False)]:
        text = shared_text(documents, Needs(), threads=2, batch=7)
        occurrences = sum(len(line.split()) for line in documents)
        assert (text.pretokens.weights.sum() < occurrences) == is_by_document
        assert (text.origins is not None) == is_by_document


def test_a_minimum_frequency_of_one_admits_the_strings_of_one_document():
    pages = generated_lines(120)
    assert isinstance(model_of(pages, "bpe", 1300, min_frequency=1), bytes)
    assert model_of(pages, "bpe", 1300).entries < 1300


def test_a_smaller_size_is_the_start_of_a_larger_one():
    pages = thai_pages(300)
    alone = train_sizes(shared_text(pages, Needs(bpe_size=400)), "bpe", [400])
    cut = train_sizes(shared_text(pages, Needs(bpe_size=900)), "bpe", [400])
    assert alone[0][1].file.content == cut[0][1].file.content


@pytest.mark.parametrize("type", ["bpe", "superbpe"])
def test_tiktoken_gives_the_same_ids(tmp_path, type):
    name, tokenizer = trained(tmp_path, type, thai_pages(300))
    encoding = montok.load_tiktoken(name, repo=tmp_path / "suite")
    for text in [*thai_pages(100, seed=5), "".join(map(chr, range(0x4E00, 0x6000)))]:
        assert encoding.encode(text) == tokenizer.encode(text).ids


@needs_llama_cpp
@pytest.mark.usefixtures("llama_cpp_on_path")
def test_llama_cpp_gives_the_same_ids(tmp_path):
    name, tokenizer = trained(tmp_path, "bpe", thai_pages(300), runtime="llama.cpp")
    montok.export(name, tmp_path / "model.gguf", repo=tmp_path / "suite")
    texts = [*thai_pages(30, seed=5), *hard_texts()]
    assert differing_in_llama_cpp(tmp_path / "model.gguf", tokenizer, texts) == []


@pytest.mark.parametrize(("lang", "most"), [("tha_thai", 0.92), ("zho_hans", 1), ("yor_latn", 1)])
def test_real_web_text_takes_fewer_tokens_than_with_the_stock_trainer(
    real_data, tmp_path, lang, most
):
    corpus, flores = real_data / f"web/{lang}.txt", real_data / f"flores/devtest/{lang}.txt"
    (entry,) = train(Job(corpus, lang, [8192], eval=flores), tmp_path).tokenizers
    stock = stock_bpe(lines_of(corpus), 8192).encode_batch(lines_of(flores))
    assert entry.scores[0].tokens <= most * sum(map(len, stock))
