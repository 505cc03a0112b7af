"""The three methods, on every layout, judged by `tokenizers` and by naive twins."""

import codecs
import json
import random
from collections import Counter
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders

import montok
from montok.extension.base import Base
from montok.extension.pipeline import with_marks_joined
from montok.extension.pretokens import pretokens_of
from montok.formats import byte_level
from montok.learning.counts.pretokens import count_chunks, parts_of
from montok.opening.lookup import open_tokenizer
from support import (
    batches_of,
    generated_lines,
    lines_of,
    model_of,
    naive_merges,
    stock_bpe,
    write_lines,
)
from support.extension_bases import (
    BENGALI,
    BYTE_LEVEL,
    CASES,
    KAZAKH,
    LAYOUTS,
    base_of,
    extended,
    ids_of,
    is_cyrillic,
    round_trip,
    sample,
    without_transformers,  # noqa: F401
)

FRAGMENTS = [
    *" \t\n\u00a0\u2009\u200d\u0301.,'<1২s中à▁",
    *("  ", "'t", " the", "ауыл", " біз", "ың", " আমা", "কি", "া", "Türkçe", "❤️"),
    *("<|endoftext|>", "<s>", "<|end_of_text|>"),
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@pytest.mark.parametrize(("layout", "method"), CASES)
def test_the_budget_is_met_and_old_tokens_are_where_the_record_says(layout, method):
    base, result = base_of(layout), extended(layout, method)
    old, new, record = base.get_vocab(), result.tokenizer.get_vocab(), result.record
    kept = {token: record.id_map[id] for token, id in old.items() if record.id_map[id] is not None}
    assert new == kept | {token.token: token.id for token in record.tokens}
    assert sorted(new.values()) == list(range(len(kept) + 40)) == list(range(record.size))
    assert (kept == old) == (method != "replace")
    assert result.summary["extension_size"] == result.summary["tokens_spliced"] == 40


@pytest.mark.parametrize(("layout", "method"), CASES)
def test_english_keeps_its_tokens_and_the_target_gets_shorter(layout, method):
    base, result = (
        base_of(layout),
        extended(layout, method, add=120, min_frequency=1, only_script=True),
    )
    for line in lines_of(sample("eng_latn", "eval")):
        moved = [result.record.id_map[id] for id in base.encode(line).ids]
        assert result.tokenizer.encode(line).ids == moved
    before, after = (
        sum(len(ids_of(tokenizer, line)) for line in lines_of(KAZAKH))
        for tokenizer in (base, result.tokenizer)
    )
    assert after < 0.9 * before


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("method", "corpus"), [("add", BENGALI), ("replace", KAZAKH)])
def test_every_new_token_is_what_its_own_text_merges_to(layout, method, corpus):
    result = extended(layout, method, corpus, add=100, join_marks=True)
    document = json.loads(result.tokenizer_files["tokenizer.json"])
    document["model"]["ignore_merges"] = False
    model = Tokenizer.from_str(json.dumps(document)).model
    assert len(result.record.tokens) == 100
    for token in result.record.tokens:
        assert [piece.id for piece in model.tokenize(token.token)] == [token.id]


@pytest.mark.parametrize(("layout", "method"), CASES)
@settings(max_examples=25)
@given(text=texts)
def test_text_round_trips_wherever_it_did(layout, method, text):
    for corpus in (KAZAKH, BENGALI):
        result = extended(layout, method, corpus, join_marks=True)
        if round_trip(base_of(layout), text) == text:
            assert round_trip(result.tokenizer, text) == text


def ends_within_a_character(text):
    """None if the bytes begin within one."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        decoder.decode(text)
    except UnicodeDecodeError:
        return None
    return bool(decoder.getstate()[0])


def slow_extension(base, lines, count):
    """Naive BPE on the base's own output, which completes a character before it joins another."""
    words = Counter()
    for line in lines:
        encoding, found = base.encode(line, add_special_tokens=False), {}
        for word, id in zip(encoding.word_ids, encoding.ids, strict=True):
            found.setdefault(word, []).append(id)
        words.update(map(tuple, found.values()))
    size = base.get_vocab_size()
    texts = [byte_level.bytes_of(base.id_to_token(id).replace(" ", "Ġ")) for id in range(size)]

    def allowed(pair):
        left, right = (ends_within_a_character(texts[id]) for id in pair)
        return left or left is right is False

    def note(pair):
        texts.append(texts[pair[0]] + texts[pair[1]])

    return naive_merges(
        list(words), list(words.values()), range(size, size + count), 2, allowed, note
    )


@pytest.mark.parametrize("layout", BYTE_LEVEL)
@pytest.mark.parametrize("corpus", [KAZAKH, BENGALI])
def test_the_merges_are_those_of_naive_bpe_that_keeps_characters_whole(layout, corpus):
    tokenizer = extended(layout, "add", corpus, 80, only_script=False, join_marks=False).tokenizer
    merges = [[*map(tokenizer.token_to_id, (a, b, a + b))] for a, b in model_of(tokenizer)[1][-80:]]
    assert merges == slow_extension(base_of(layout), lines_of(corpus), 80)


@pytest.mark.parametrize("seed", range(8))
def test_a_base_with_parts_of_characters_is_continued_as_by_naive_bpe(seed, tmp_path):
    draw = random.Random(seed)
    old, new = (
        [" ".join("".join(draw.choices("aéжकखกข汉𐌰𐌱", k=3)) for _ in range(9)) for _ in range(20)]
        for _ in range(2)
    )
    base = stock_bpe(old, 262 + 3 * seed)
    corpus = write_lines(tmp_path / "c.txt", new)
    result = montok.extend(base, corpus, add=30, only_script=False)
    tokenizer = result.tokenizer
    merges = [[*map(tokenizer.token_to_id, (a, b, a + b))] for a, b in model_of(tokenizer)[1][-30:]]
    assert merges == slow_extension(base, new, 30)


@pytest.mark.parametrize("layout", BYTE_LEVEL)
def test_a_new_token_is_whole_characters_or_the_start_of_one(layout):
    tokens = extended(layout, "add", BENGALI, 200).record.tokens
    assert {token.token for token in tokens if "\ufffd" in token.text} == {"à¦", "à§", "à¥"}


@pytest.mark.parametrize("layout", ["gpt2", "smollm", "llama3"])
@pytest.mark.parametrize("join_marks", [False, True])
@settings(max_examples=25)
@given(documents=st.lists(texts.filter(bool), min_size=1, max_size=4))
def test_counting_by_chunks_gives_the_pre_tokens_of_the_real_split(layout, join_marks, documents):
    base, tokenizer = resplit(layout, join_marks)
    documents = [text.replace("<|", "") for text in documents]
    expected = Counter(
        piece for text in documents for piece, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)
    )
    counted = pretokens_of(count_chunks(batches_of(documents), threads=1), base).pretokens
    found = {text.decode(): n for part in parts_of(counted) for text, n in zip(*part, strict=True)}
    assert found == {decoders.ByteLevel().decode([piece]): n for piece, n in expected.items()}


@cache
def resplit(layout, join_marks):
    base = Base(open_tokenizer(base_of(layout))).file
    base = with_marks_joined(base) if join_marks else base
    return base, base.tokenizer


@pytest.mark.parametrize("layout", BYTE_LEVEL)
@settings(max_examples=25)
@given(text=st.text(" \n\t.,'1aBsé中", max_size=20))
def test_joining_marks_changes_nothing_in_text_without_them(layout, text):
    assert ids_of(resplit(layout, True)[1], text) == ids_of(base_of(layout), text)
    assert len(resplit(layout, True)[1].pre_tokenizer.pre_tokenize_str(" র\u200d্যাবের")) == 1


@pytest.mark.parametrize("layout", ["gpt2", "llama3"])
def test_marks_are_joined_by_default_if_the_text_needs_that(layout):
    default, cut, joined = (
        extended(layout, "add", BENGALI, add=150, join_marks=join) for join in (None, False, True)
    )
    assert default.tokenizer_files == joined.tokenizer_files != cut.tokenizer_files
    floor = cut.summary["split_floor"]
    assert floor["with_marks_joined"] < floor["with_base_split"] <= cut.summary["fertility_after"]
    assert f"below {floor['with_base_split']:.2f}" in cut.summary["warnings"][0]
    kazakh = extended(layout).summary
    assert (kazakh["marks_joined"], kazakh["split_floor"]) == (False, None)


def test_fertility_is_tokens_per_word_of_each_text_and_changed_documents_are_counted():
    english, kazakh = sample("eng_latn", "eval"), sample("kaz_cyrl", "eval")
    result = extended("gpt2", eval=(kazakh, english), only_script=True)
    lines, (target, other) = lines_of(kazakh), result.summary["scores"]
    for key, tokenizer in (("before", base_of("gpt2")), ("after", result.tokenizer)):
        expected = sum(len(ids_of(tokenizer, line)) for line in lines) / len(
            " ".join(lines).split()
        )
        assert result.summary[f"fertility_{key}"] == pytest.approx(expected, abs=1e-4)
    assert (target["documents_changed"], other["documents_changed"]) == (len(lines), 0)
    assert any("Other languages" in note for note in result.summary["notes"])


def test_held_out_text_is_not_learned_from(tmp_path):
    # Each document repeats a character of its own, which becomes a token only if it is seen.
    lines = [f"{chr(0x4E00 + number)} " * 3 for number in range(300)]
    corpus = write_lines(tmp_path / "c.txt", lines)
    result = montok.extend(base_of("nllb"), corpus, add=1000, min_frequency=1)
    (score,) = result.summary["scores"]
    assert (score["text"], score["documents"], score["unknown_after"]) == ("held-out text", 3, 9)


@pytest.mark.parametrize("layout", ["gpt2", "llama2", "xlmr", "bert"])
@pytest.mark.parametrize("clean", [(), ["nfkc"]])
def test_a_name_from_one_page_or_its_copies_is_no_token(layout, clean, tmp_path, caplog):
    repeating = "Щэфъюхц, Щэфъюхц. (Щэфъюхц) Щэфъюхц " * 50
    copied = [f"{day} мамыр 2020 бұл хабар әр күні Чёьёшюц деген атпен шығады" for day in range(30)]
    shared = [f"Ұңғәһүө {word}" for word in ("келді", "кетті", "айтты")]
    lines = [*generated_lines(300), repeating, *copied, *shared]
    options = {"add": 10**5, "clean": clean, "only_script": False, "eval": KAZAKH}
    result = montok.extend(base_of(layout), write_lines(tmp_path / "c.txt", lines), **options)
    texts = " ".join(token.text for token in result.record.tokens)
    assert ("фъю" in texts, "ьёш" in texts, "ғәһ" in texts) == (False, False, True)
    assert "Left out 29 document(s)" in caplog.text


def test_evaluation_text_in_the_corpus_is_not_learned_from():
    result = extended("nllb", corpus=(KAZAKH, BENGALI), eval=BENGALI)
    assert result.tokenizer_files == extended("nllb").tokenizer_files


@pytest.mark.parametrize("layout", ["pythia", "llama2"])
def test_a_corpus_of_nothing_but_added_tokens_is_refused(layout, tmp_path):
    corpus = write_lines(tmp_path / "c.txt", [base_of(layout).id_to_token(0)])
    with pytest.raises(montok.InputError, match="gives no token"):
        montok.extend(base_of(layout), corpus, add=5)


def test_a_corpus_that_runs_out_gives_what_it_has_and_a_warning():
    summary = extended("gpt2", add=10**9).summary
    assert 40 < summary["tokens_spliced"] < summary["extension_size"] == 10**9
    assert f"Only {summary['tokens_spliced']} of 1,000,000,000" in summary["warnings"][0]


@pytest.mark.parametrize("layout", ["pythia", "roberta", "llama3"])
def test_added_tokens_above_the_vocabulary_keep_their_ids(layout):
    base, tokenizer = base_of(layout), extended(layout).tokenizer
    added = base.get_added_tokens_decoder()
    assert max(added) >= base.get_vocab_size(with_added_tokens=False)
    assert tokenizer.get_added_tokens_decoder() == added
    text = "x".join(token.content for token in added.values())
    assert tokenizer.encode(text).ids == base.encode(text).ids


def test_no_merge_is_spent_on_the_text_of_added_tokens(tmp_path):
    corpus = write_lines(tmp_path / "c.txt", ["жж<|endoftext|>жж    қ"] * 5)
    texts = [token.text for token in montok.extend(base_of("pythia"), corpus, add=50).record.tokens]
    assert "жж" in texts
    assert all(text.isalpha() for text in texts)


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_a_token_that_the_base_holds_but_never_makes_is_not_added_again(ignore_merges, tmp_path):
    document = json.loads(base_of("gpt2").to_str())
    document["model"]["vocab"]["qq"] = 450
    document["model"]["ignore_merges"] = ignore_merges
    corpus = write_lines(tmp_path / "c.txt", ["qq", "qqz"] * 9 + ["zxzy"] * 2)
    result = montok.extend(Tokenizer.from_str(json.dumps(document)), corpus, add=2)
    assert result.tokenizer.token_to_id("qq") == 450
    assert [token.id for token in result.record.tokens] == [451, 452]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_replace_removes_the_script_and_nothing_else(layout):
    base, result = base_of(layout), extended(layout, "replace", lang="kazakh")
    removed = {old for old, new in enumerate(result.record.id_map) if new is None}
    cyrillic = {id for id in range(base.get_vocab_size()) if is_cyrillic(base.decode([id]))}
    assert set(result.record.script_ids) == cyrillic
    # After a letter, so that no decoder drops the token's leading space.
    texts = {id: base.decode([base.token_to_id("a"), id])[1:] for id in cyrillic}
    assert removed == {id for id in cyrillic if len(texts[id]) > 1} != set()
    assert "а" in texts.values()
    for id in cyrillic - removed:
        assert (
            result.tokenizer.model.tokenize(base.id_to_token(id))[0].id == result.record.id_map[id]
        )
    assert result.tokenizer.encode("the").tokens == base.encode("the").tokens
    inserted = result.tokenizer.encode("").ids
    assert list(map(result.tokenizer.id_to_token, inserted)) == base.encode("").tokens


def test_replacing_latin_spares_ascii():
    result = extended("gpt2", "replace", sample("afr_latn"), lang="afr")
    assert result.summary["tokens_removed"] == 0
    assert "no token to replace" in result.summary["warnings"][0]
