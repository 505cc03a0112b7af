"""The three methods, on every layout, judged by `tokenizers` and by naive twins."""

import json
import unicodedata
from collections import Counter
from functools import cache

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, normalizers

import montok
from extension_bases import LAYOUTS, sample
from montok.corpus import Corpus
from montok.extension import assembling, reloading
from montok.extension.base import read_base
from montok.extension.pretokens import pretokens_of
from montok.extension.splits import with_marks_joined
from montok.learning.chunks import count_chunks, parts_of
from montok.opening import open_tokenizer
from montok_publisher.build import train
from montok_publisher.job import Job
from support import batches_of, lines_of, model_of, naive_merges, write_lines

BYTE_LEVEL = ["gpt2", "smollm", "pythia", "roberta", "llama3"]
SPACE_AFTER_ADDED_TOKENS = ["roberta", "nllb"]
CASES = [
    (layout, method)
    for layout in LAYOUTS
    for method in ("add", "replace", "expand")
    if method != "expand" or layout not in SPACE_AFTER_ADDED_TOKENS
]
KAZAKH, BENGALI = sample("kaz_cyrl"), sample("ben_beng")
FRAGMENTS = [
    *" \t\n\u00a0\u2009\u200d\u0301.,'<1২s中à▁",
    *("  ", "'t", " the", "ауыл", " біз", "ың", " আমা", "কি", "া", "Türkçe", "❤️"),
    *("<|endoftext|>", "<s>", "<|end_of_text|>"),
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@pytest.fixture(autouse=True)
def without_transformers(monkeypatch):
    """The reload has tests of its own."""
    monkeypatch.setattr(reloading, "find_spec", lambda name: None)


@cache
def base_of(layout):
    return LAYOUTS[layout]()


@cache
def extended(layout, method="add", corpus=KAZAKH, add=40, **options):
    return montok.extend(base_of(layout), corpus, add=add, method=method, **options)


def ids_of(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def round_trip(tokenizer, text):
    return tokenizer.decode(ids_of(tokenizer, text), skip_special_tokens=False)


def is_cyrillic(text):
    return any(unicodedata.name(character, "").startswith("CYRILLIC") for character in text)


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
@settings(max_examples=40)
@given(text=texts)
def test_text_round_trips_wherever_it_did(layout, method, text):
    for corpus in (KAZAKH, BENGALI):
        result = extended(layout, method, corpus, join_marks=True)
        if round_trip(base_of(layout), text) == text:
            assert round_trip(result.tokenizer, text) == text


@pytest.mark.parametrize("layout", BYTE_LEVEL)
def test_the_merges_are_those_of_naive_bpe_on_the_bases_own_output(layout):
    base, words = base_of(layout), Counter()
    for line in lines_of(KAZAKH):
        encoding, found = base.encode(line, add_special_tokens=False), {}
        for word, id in zip(encoding.word_ids, encoding.ids, strict=True):
            found.setdefault(word, []).append(id)
        words.update(map(tuple, found.values()))
    size, tokenizer = base.get_vocab_size(), extended(layout).tokenizer
    expected = naive_merges(list(words), list(words.values()), range(size, size + 40), 2)
    merges = model_of(tokenizer)[1][-40:]
    assert [[*map(tokenizer.token_to_id, (a, b, a + b))] for a, b in merges] == expected


@pytest.mark.parametrize("layout", ["gpt2", "smollm", "llama3"])
@pytest.mark.parametrize("join_marks", [False, True])
@settings(max_examples=40)
@given(documents=st.lists(texts.filter(bool), min_size=1, max_size=4))
def test_counting_by_chunks_gives_the_pre_tokens_of_the_real_split(layout, join_marks, documents):
    base, tokenizer = resplit(layout, join_marks)
    documents = [text.replace("<|", "") for text in documents]
    expected = Counter(
        piece for text in documents for piece, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)
    )
    counted = pretokens_of(count_chunks(batches_of(documents), threads=1), base)
    found = {text.decode(): n for part in parts_of(counted) for text, n in zip(*part, strict=True)}
    assert found == {decoders.ByteLevel().decode([piece]): n for piece, n in expected.items()}


@cache
def resplit(layout, join_marks):
    base = read_base(open_tokenizer(base_of(layout)))
    base = with_marks_joined(base) if join_marks else base
    return base, Tokenizer.from_str(json.dumps(base.document))


@pytest.mark.parametrize("layout", BYTE_LEVEL)
@settings(max_examples=40)
@given(text=st.text(" \n\t.,'1aBsé中", max_size=20))
def test_joining_marks_changes_nothing_in_text_without_them(layout, text):
    assert ids_of(resplit(layout, True)[1], text) == ids_of(base_of(layout), text)
    assert len(resplit(layout, True)[1].pre_tokenizer.pre_tokenize_str(" র\u200d্যাবের")) == 1


@pytest.mark.parametrize("layout", ["gpt2", "llama3"])
def test_a_high_floor_is_reported_with_both_figures(layout):
    cut, joined = (
        extended(layout, "add", BENGALI, add=150, eval=BENGALI, join_marks=join).summary
        for join in (False, True)
    )
    floor, warning = cut["split_floor"], cut["warnings"][0]
    assert floor["fertility_with_marks_joined"] == joined["fertility_after"]
    assert floor["with_marks_joined"] < floor["with_base_split"] <= cut["fertility_after"]
    assert f"{cut['fertility_after']:.3f}" in warning
    assert f"With --join-marks it is {joined['fertility_after']:.3f}" in warning
    assert joined["split_floor"] is extended(layout).summary["split_floor"] is None


def test_fertility_is_tokens_per_word_of_each_text_and_drift_is_counted():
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
    lines = [" ".join(["жақсы" if number % 100 else "ψυχή"] * 3) for number in range(1, 301)]
    result = montok.extend(base_of("gpt2"), write_lines(tmp_path / "c.txt", lines), add=50)
    (score,) = result.summary["scores"]
    assert (score["text"], score["documents"], score["documents_changed"]) == (
        "held-out text",
        3,
        0,
    )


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
    assert removed == {id for id in cyrillic if len(base.id_to_token(id)) > 1} != set()
    assert result.tokenizer.encode("the").tokens == base.encode("the").tokens
    inserted = result.tokenizer.encode("").ids
    assert list(map(result.tokenizer.id_to_token, inserted)) == base.encode("").tokens


def test_replacing_latin_spares_ascii():
    result = extended("gpt2", "replace", sample("afr_latn"), lang="afr")
    assert result.summary["tokens_removed"] == 0
    assert "no token to replace" in result.summary["warnings"][0]


@pytest.mark.parametrize("layout", ["llama2", "mistral", "nllb"])
def test_sentencepiece_bases_gain_characters_and_keep_to_words(layout, tmp_path):
    lines = [f"{line} 2024 2024" for line in lines_of(BENGALI)]
    result = montok.extend(base_of(layout), write_lines(tmp_path / "c.txt", lines), add=1000)
    tokens = [token.token for token in result.record.tokens]
    assert {"া", "▁আমার"} <= set(tokens)
    assert not [token for token in tokens if "▁" in token[1:] or ("2" in token and token != "2")]
    assert result.tokenizer.encode("আমার").tokens == ["<s>", "▁আমার"]


def test_a_sentencepiece_bpe_of_our_own_can_be_extended(tmp_path):
    english = Corpus(sample("eng_latn"))
    (entry,) = train(
        Job(english, "eng_latn", [330], type="spbpe", eval=english), tmp_path
    ).tokenizers
    for method in ("add", "replace", "expand"):
        result = montok.extend(entry.name, BENGALI, add=60, method=method, repo=tmp_path)
        assert result.tokenizer.get_vocab_size() == 390
        assert result.summary["fertility_after"] < result.summary["fertility_before"] / 1.5


@pytest.mark.parametrize(
    "options", [{}, {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}]
)
def test_a_sentencepiece_model_file_keeps_the_ids_that_sentencepiece_gives(options, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=sample("eng_latn"),
        model_prefix=tmp_path / "sp",
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        minloglevel=2,
        **options,
    )
    original = sentencepiece.SentencePieceProcessor(str(tmp_path / "sp.model"))
    result = montok.extend(tmp_path / "sp.model", BENGALI, add=60, only_script=True)
    for line in [*lines_of(sample("afr_latn")), "  the ﬁrst   10⁶ жол "]:
        assert result.tokenizer.encode(line).ids == original.encode(line)
    assert round_trip(result.tokenizer, "আমার the") == "আমার the"
    assert result.summary["fertility_after"] < result.summary["fertility_before"] / 3


def test_expand_keeps_only_added_tokens_that_decode(tmp_path):
    naive = LAYOUTS["gpt2"]()
    naive.add_tokens(["Türkçe", AddedToken("dün", lstrip=True)])
    assert round_trip(naive, "Türkçe") != "Türkçe"
    corpus = write_lines(tmp_path / "c.txt", ["Türkçe dün Türkçe öğretmen"] * 5)
    result = montok.extend(base_of("gpt2"), corpus, add=50, method="expand")
    assert " Türkçe" in result.tokenizer.encode("Türkçe Türkçe").tokens
    assert round_trip(result.tokenizer, "Türkçe  Türkçe dün") == "Türkçe  Türkçe dün"
    assert model_of(result.tokenizer) == model_of(base_of("gpt2"))


@pytest.mark.parametrize("layout", SPACE_AFTER_ADDED_TOKENS)
def test_expand_is_refused_where_no_added_token_round_trips(layout):
    with pytest.raises(montok.InputError, match="Use --method add"):
        extended(layout, "expand")


@pytest.mark.parametrize(("layout", "method"), CASES)
def test_pieces_are_old_ids_that_spell_the_token(layout, method):
    base = base_of(layout)
    for token in extended(layout, method, BENGALI, join_marks=True).record.tokens:
        if layout != "nllb":
            assert base.decode([base.token_to_id("a"), *token.pieces]) == f"a{token.text}"
        if "\ufffd" not in token.text and layout != "nllb":
            assert sum(token.characters) == pytest.approx(len(token.text), abs=0.01)


def test_a_part_of_a_character_has_its_bytes_as_pieces():
    base, token = base_of("gpt2"), extended("gpt2", "add", BENGALI).record.tokens[0]
    assert (token.token, token.text) == ("à¦", "\ufffd")  # The first two bytes of most of Bengali.
    assert token.pieces == (base.token_to_id("à"), base.token_to_id("¦"))
    assert token.characters == pytest.approx((1 / 3, 1 / 3), abs=1e-3)


@pytest.mark.parametrize("layout", ["gpt2", "llama2"])
def test_a_donor_gives_its_tokens_without_a_corpus(layout, built_suite):
    name, held_out = "bpe_ben_beng_350_3kb_unscaled", sample("ben_beng", "eval")
    options = {"donor": name, "repo": built_suite, "join_marks": True}
    result = montok.extend(base_of(layout), add=70, eval=held_out, **options)
    donor = montok.load(name, repo=built_suite)
    given = {donor.decode([id]) for id in range(350)}
    assert sum(token.text in given for token in result.record.tokens) > 50
    assert result.summary["tokens_spliced"] == 70
    assert result.summary["fertility_after"] < result.summary["fertility_before"] / 3
    assert montok.extend(base_of(layout), add=70, **options).summary["fertility_after"] is None


@pytest.mark.parametrize("lang", ["kaz_Cyrl", "kaz", "Russian", None])
def test_new_tokens_can_be_kept_to_the_script(lang):
    mixed = (KAZAKH, sample("afr_latn"))
    free, kept = (
        [
            t.text
            for t in extended("llama2", "add", mixed, 80, lang=lang, only_script=only).record.tokens
        ]
        for only in (False, True)
    )
    assert not all(map(is_cyrillic, free))
    assert len(kept) == 80
    assert all(map(is_cyrillic, kept))


@pytest.mark.parametrize(
    ("lang", "script"),
    [
        ("hindi", "deva"),
        ("Nepali", "deva"),
        ("sanskrit", "deva"),
        ("odia", "orya"),
        ("urdu", "arab"),
        ("vietnamese", "latn"),
        ("japanese", "jpan"),
        ("xyz_thaa", "thaa"),
    ],
)
def test_a_language_selects_its_script(lang, script):
    assert extended("gpt2", lang=lang).record.script == script


def test_cleaning_is_opt_in_and_never_enters_the_tokenizer(tmp_path):
    corpus = write_lines(tmp_path / "c.txt", ["ﬁﬁ 10⁶"] * 5)
    plain, clean = (montok.extend(base_of("gpt2"), corpus, add=30, clean=c) for c in ([], ["nfkc"]))
    assert "ﬁﬁ" in [token.text for token in plain.record.tokens]
    assert {"fifi", " 106"} <= {token.text for token in clean.record.tokens}
    assert round_trip(plain.tokenizer, "10⁶") == round_trip(clean.tokenizer, "10⁶") == "10⁶"
    assert any("Cleaning changed 100.00%" in warning for warning in clean.summary["warnings"])


def test_indic_cleaning_uses_the_normaliser_of_the_script(tmp_path):
    pytest.importorskip("indicnlp")
    corpus = write_lines(tmp_path / "c.txt", ["\u095b\u200dरा"] * 5)
    result = montok.extend(base_of("llama2"), corpus, add=30, lang="hindi", clean="indic")
    assert result.record.tokens[-1].text == " \u091c\u093cरा"


def test_the_bases_own_normaliser_shapes_what_is_learned(tmp_path):
    base = LAYOUTS["gpt2"]()
    base.normalizer = normalizers.Lowercase()
    result = montok.extend(base, write_lines(tmp_path / "c.txt", ["ЖҮЗІМ"] * 5), add=30)
    assert len(ids_of(result.tokenizer, "ЖҮЗІМ")) == 1


def test_padding_truncation_and_dropout_are_kept_and_do_not_touch_the_scores():
    base = LAYOUTS["llama3"]()
    base.enable_truncation(4)
    base.enable_padding(length=9, pad_id=451, pad_token="<|end_of_text|>")
    base.model.dropout = 0.5
    result = montok.extend(base, KAZAKH, add=40, method="replace")
    assert result.summary == extended("llama3", "replace").summary
    assert result.tokenizer.padding["pad_id"] == result.tokenizer.token_to_id("<|end_of_text|>")


def test_the_result_does_not_depend_on_the_threads(tmp_path):
    one, four = (extended("llama2", threads=threads) for threads in (1, 4))
    assert (one.tokenizer_files, one.record) == (four.tokenizer_files, four.record)


def _drop_a_merge(document):
    document["model"]["merges"].pop()


def _swap_ids(document):
    vocab = document["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (_drop_a_merge, "merges never produce"),
        (_swap_ids, "lost their ids"),
        (lambda document: document.update(normalizer={"type": "NFKC"}), "no longer round-trip"),
    ],
)
def test_a_faulty_result_is_not_written(spoil, fault, monkeypatch, tmp_path):
    def spoiled(*arguments, grow=assembling.grow):
        grown = grow(*arguments)
        spoil(grown.document)
        return grown

    monkeypatch.setattr(assembling, "grow", spoiled)
    with pytest.raises(montok.ValidationError, match=fault):
        montok.extend(base_of("llama3"), KAZAKH, add=40, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
