import json
import random
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from functools import cache
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer

import montok
from montok import InputError, MontokError
from montok.evaluation.health import HARD_STRINGS
from montok.loading import format_tokenizer
from montok.pipeline import Pipeline
from montok.sentencepiece import Learned, merges_of, model_file, reserve, tokenizer_json
from montok_manifests.manifest import Entry, Manifest, Validation, describe_file
from montok_manifests.names import Name, format_path
from montok_publisher.sentencepiece_options import SentencePieceOptions
from montok_publisher.suite import add_to_suite
from montok_publisher.training import sentencepiece_words
from montok_publisher.training.sentencepiece import train_sentencepiece
from montok_publisher.training.sentencepiece_words import count_words, thinned
from montok_publisher.validation import check_tokenizer, validate_suite
from support import BENGALI, ENGLISH, generated_lines, lines_of

both_types = pytest.mark.parametrize("type", ["spbpe", "spunigram"])

CHAT = ("<unk>", "<s>", "</s>", "<pad>", *(f"<|chat{n}|>" for n in range(8)))
SENTINELS = ("<pad>", "</s>", "<unk>", *(f"<extra_id_{n}>" for n in range(128)))
PRECOMPOSED = "আমি বিশ্ববিদ্যাল\u09dfে প\u09dcি এবং বা\u09dcি যাই। আষা\u09dd"
AWKWARD = [
    "a  b",
    " a",
    "a ",
    "   ",
    "\ta\t\tb\n\nc\r\n",
    "<0x41>",
    "a<0x0A><0x41>b",
    "<0x4",
    "\x00",
]


def nfc(text):
    return unicodedata.normalize("NFC", text)


def precomposed(text):
    for letter in "\u09dc\u09dd\u09df":
        text = text.replace(nfc(letter), letter)
    return text


def results(lines, type, sizes, *, special=CHAT, normalize="nfc", threads=None, **options):
    pipeline = Pipeline(normalize=normalize, special_tokens=special)
    documents = [line.encode() for line in lines]
    options = SentencePieceOptions(**options)
    return dict(train_sentencepiece(documents, type, sizes, pipeline, options, threads))


class Pair:
    """Both files, each opened by its own library."""

    def __init__(self, document, model):
        self.content, self.model = format_tokenizer(document), model
        self.json = Tokenizer.from_buffer(self.content)
        self.sp = SentencePieceProcessor(model_proto=model)

    def ids(self, text):
        ids = self.json.encode(text).ids
        assert ids == self.sp.encode(text), ascii(text)
        return ids

    def pieces(self, text):
        return self.sp.id_to_piece(self.ids(text))


def trained(lines, type, size, **settings):
    return Pair(*results(lines, type, [size], **settings)[size])


@cache
def mixed(type, normalize="nfc", byte_fallback=True):
    # Runs of one letter give Unigram ties, and BPE pieces with several splits.
    runs = [f"{'a' * n} {'.' * n}\t{'ab' * n} <0 x41>" for n in range(1, 12)]
    lines = [*lines_of(ENGLISH), *lines_of(BENGALI), *runs]
    size = 500 if byte_fallback else 250
    return trained(lines, type, size, normalize=normalize, byte_fallback=byte_fallback)


@both_types
@pytest.mark.parametrize("path", [ENGLISH, BENGALI])
def test_every_size_comes_once_with_exactly_its_entries_or_a_reason(type, path, capfd):
    made = results(lines_of(path), type, [9000, 400, 270, 400, 350], special=("<|endoftext|>",))
    assert list(made) == [270, 350, 400, 9000]
    for size in (350, 400):
        pair = Pair(*made[size])
        assert pair.json.get_vocab_size() == pair.sp.get_piece_size() == size
    assert "fills only" in made[9000]
    assert capfd.readouterr() == ("", "")


@both_types
def test_the_smallest_size_that_a_reason_names_can_be_made(type):
    lines = lines_of(ENGLISH)
    smallest = len(CHAT) + 256 + len(set("".join(lines)))
    made = results(lines, type, [smallest - 1, smallest], coverage=1)
    assert f"at least {smallest}" in made[smallest - 1]
    assert Pair(*made[smallest]).sp.get_piece_size() == smallest


@both_types
@pytest.mark.parametrize("lines", [[], [""], ["<s></s>", "\x00"]])
def test_a_corpus_with_nothing_to_learn_gives_a_reason(type, lines):
    assert "fills only" in results(lines, type, [400])[400]


@both_types
@pytest.mark.parametrize("normalize", ["nfc", "none"])
def test_both_files_agree_on_hard_text_and_give_it_back(type, normalize):
    pair = mixed(type, normalize)
    for text in [*HARD_STRINGS, *AWKWARD]:
        text = text.replace("<unk>", "")
        ids = pair.ids(text)
        expected = (nfc(text) if normalize == "nfc" else text).replace("\u2581", " ")
        assert pair.json.decode(ids) == pair.sp.decode(ids) == expected


FRAGMENTS = st.sampled_from([*AWKWARD, " ", "a", "aaa", "ab", ".", "...", "the", "\u2581", "বা"])


@both_types
@pytest.mark.parametrize("byte_fallback", [True, False])
@given(text=st.lists(FRAGMENTS | st.text(max_size=4)).map("".join))
def test_both_files_agree_on_any_normalised_text(type, byte_fallback, text):
    mixed(type, byte_fallback=byte_fallback).ids(nfc(text))


@both_types
def test_ties_break_alike_far_into_a_long_document(type):
    rng = random.Random(0)
    mixed(type).ids(" ".join(rng.choice("a.") * rng.randint(1, 40) for _ in range(10_000)))


@given(
    pieces=st.lists(st.text("ab", min_size=2, max_size=5), unique=True, min_size=8),
    text=st.text("ab", min_size=10),
)
def test_one_merge_a_piece_encodes_as_sentencepiece_does(pieces, text):
    merges = merges_of(pieces)
    kept = [*map("".join, merges), "a", "b"]
    learned = Learned({piece: float(-rank) for rank, piece in enumerate(kept)}, merges)
    reserved = reserve((), byte_fallback=False)
    Pair(tokenizer_json(reserved, learned, "none"), model_file(reserved, learned, b"")).ids(text)


@both_types
def test_word_counts_learn_as_well_as_whole_lines_do(type, real_data):
    lines, model = lines_of(real_data / "flores/dev/eng_latn.txt"), BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type=type.removeprefix("sp"),
        vocab_size=2500,
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        minloglevel=2,
    )
    stock = SentencePieceProcessor(model_proto=model.getvalue())
    ours = trained(lines, type, 2500, special=CHAT[:3])
    text = " ".join(lines_of(real_data / "flores/devtest/eng_latn.txt"))
    assert len(ours.ids(text)) < 1.01 * len(stock.encode(text))


@both_types
@pytest.mark.parametrize(
    ("special", "unk_bos_eos_pad"),
    [
        (SENTINELS, (2, 1, 1, 0)),
        (CHAT, (0, 1, 2, 3)),
        (("<|endoftext|>", "<|padding|>"), (2, 0, 0, 1)),
        (("[PAD]", "[UNK]", "[CLS]", "[SEP]"), (1, 2, 3, 0)),
        ((), (0, -1, -1, -1)),
    ],
)
def test_special_tokens_come_first_and_keep_their_roles(type, special, unk_bos_eos_pad):
    pair = trained(lines_of(ENGLISH), type, 350 + len(special), special=special)
    ids = list(range(len(special)))
    assert [pair.json.token_to_id(token) for token in special] == ids
    assert [pair.sp.piece_to_id(token) for token in special] == ids
    sp = pair.sp
    assert (sp.unk_id(), sp.bos_id(), sp.eos_id(), sp.pad_id()) == unk_bos_eos_pad


@both_types
def test_a_special_token_without_a_role_is_found_in_text_by_both(type):
    pair = mixed(type)
    for text in ("<|chat0|>", "the<|chat0|>the", " <|chat0|> the <|chat1|><|chat2|>\n"):
        assert 4 in (ids := pair.ids(text))
        assert pair.json.decode(ids, skip_special_tokens=False) == pair.sp.decode(ids) == text


@both_types
@pytest.mark.parametrize("token", CHAT[:4])
def test_only_the_json_finds_a_token_with_a_role_in_text_and_neither_loses_it(type, token):
    pair, text = mixed(type), f"the {token} end"
    ours, theirs = pair.json.encode(text).ids, pair.sp.encode(text)
    assert (CHAT.index(token) in ours, CHAT.index(token) in theirs) == (True, False)
    assert pair.json.decode(ours, skip_special_tokens=False) == pair.sp.decode(theirs) == text


@both_types
def test_special_tokens_in_the_corpus_are_not_learned_again(type):
    pair = trained([f"{line}<|chat0|>" for line in lines_of(ENGLISH)], type, 380)
    assert not [piece for piece in pair.json.get_vocab() if "|" in piece and piece not in CHAT]


@both_types
@pytest.mark.parametrize("spell", [nfc, precomposed])
def test_both_spellings_of_the_nukta_get_the_same_pieces(type, spell):
    pair = trained([spell(line) for line in [*lines_of(BENGALI), PRECOMPOSED]], type, 400)
    assert pair.ids(PRECOMPOSED) == pair.ids(nfc(PRECOMPOSED))
    assert not any(map(pair.sp.is_byte, pair.ids(PRECOMPOSED)))


@both_types
def test_compatibility_characters_and_joiners_are_kept(type):
    pair, text = mixed(type), "\ufb01 \uff21 10\u2076 র\u200d্য می\u200cروم \u00a0\u2026"
    assert pair.sp.decode(pair.ids(text)) == text


def test_the_table_in_a_model_is_nfc_on_letters_in_any_spelling():
    table = SentencePieceNormalizer(model_proto=mixed("spbpe").model, escape_whitespaces=False)
    # Unicode 3.2 is known to every version of both libraries.
    old = unicodedata.ucd_3_2_0
    letters = [c for c in map(chr, range(1, 0xFFFF)) if old.category(c) not in ("Cn", "Cs")]
    parts = [unicodedata.normalize("NFD", letter) for letter in letters]
    turned = [part[0] + part[:0:-1] for part in parts if len(part) == 3]
    typed = [
        "ب\u0651\u064e",
        "ב\u05c1\u05bc\u05b8",
        "ก\u0e48\u0e38",
        "င\u103a\u1037",
        "é\u0323",
        "가\u11a8",
    ]
    texts = [*letters, *parts, *turned, *typed]
    assert table.normalize(texts) == list(map(nfc, texts))


@both_types
def test_split_digits_splits_those_of_every_script(type):
    lines = [*lines_of(ENGLISH), *["in 2024 ২০২৪"] * 50]
    assert len(trained(lines, type, 380).ids(" 2024 ২০২৪")) == 2
    split = trained(lines, type, 380, split_digits=True)
    assert split.pieces("2024 ২০২৪") == list("2024\u2581২০২৪")


@both_types
def test_coverage_decides_whether_a_rare_character_gets_a_piece(type):
    lines = [*lines_of(ENGLISH), "ж"]
    assert trained(lines, type, 350, coverage=1).pieces("ж") == ["ж"]
    assert trained(lines, type, 350, coverage=0.98).pieces("ж") == ["<0xD0>", "<0xB6>"]


@both_types
def test_without_byte_fallback_only_unseen_characters_are_unknown(type):
    assert mixed(type, byte_fallback=False).pieces("жж\tж") == ["<unk>", "\t", "<unk>"]
    unspaced = trained(["abcabc", "abcbca"], type, 16, byte_fallback=False)
    assert unspaced.pieces(" ") == ["\u2581"]


@both_types
def test_the_bytes_depend_on_nothing_but_the_text_and_the_settings(type):
    lines = generated_lines(300)
    alone = results(lines, type, [500], threads=1)[500]
    assert results(lines[::-1], type, [400, 500, 90_000], threads=4)[500] == alone


def test_another_process_writes_the_same_bytes_and_no_file(tmp_path):
    code = f"""
import sys
from montok.pipeline import Pipeline
from montok_publisher.training.sentencepiece import SentencePieceOptions, train_sentencepiece
lines = open({str(ENGLISH)!r}, "rb").read().splitlines()
pipeline = Pipeline(special_tokens={CHAT!r})
[(_, files)] = train_sentencepiece(lines, "spunigram", [380], pipeline, SentencePieceOptions())
sys.stdout.buffer.write(files[1])
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert (run.stdout, run.stderr) == (trained(lines_of(ENGLISH), "spunigram", 380).model, b"")
    assert not list(tmp_path.iterdir())


@both_types
def test_long_documents_huge_words_and_repeats_are_all_learned_from(type):
    long = "\u2585 " + " ".join(["жук\nжук жук"] * 2000)
    lines = [long, "xyz" * 333_333, *lines_of(ENGLISH) * 200]
    pair = trained(lines, type, 400)
    assert pair.pieces(" жук") == ["\u2581жук"]
    assert len(pair.ids("xyz" * 100)) <= 100


def test_words_are_counted_alike_across_slices_of_a_long_document(monkeypatch):
    monkeypatch.setattr(sentencepiece_words, "_SLICE_BYTES", 7)
    text = "  " + "  ".join(generated_lines(20)) + " "
    expected = Counter(word.replace(" ", "\u2581").encode() for word in re.findall(" [^ ]*", text))
    assert count_words([text.encode()], (), "none", False) == expected


def test_a_corpus_over_a_limit_is_thinned_evenly():
    words = Counter({b"%05d" % n: 1 for n in range(9000)} | {b"often": 3000})
    assert thinned(words, 10**6, 10**6) == words
    for limits in ((16_000, None), (10**6, 26_000)):
        sample = thinned(words, *limits)
        assert sample[b"often"] == 1000
        assert len(sample) == pytest.approx(3000, rel=0.05)


@pytest.mark.parametrize("coverage", [0.5, 1.01, float("nan")])
def test_a_coverage_out_of_range_is_refused(coverage):
    with pytest.raises(InputError, match=r"from 0\.98 to 1"):
        SentencePieceOptions(coverage)


@pytest.mark.parametrize("token", ["<a b>", "<a\u2581b>", "<0x41>"])
def test_a_special_token_that_sentencepiece_would_misread_is_refused(token):
    with pytest.raises(InputError, match="as a space or a byte"):
        results(["text"], "spbpe", [400], special=(token,))


def test_an_error_in_sentencepiece_becomes_a_montok_error():
    with pytest.raises(MontokError, match="sentencepiece could not train"):
        results(["text"], "spbpe", [2**40])


def failed(pair, type, content=None, documents=("Our village",), normalize="nfc", **options):
    name = Name(type, "eng_latn", pair.sp.get_piece_size(), "1kb", "unscaled")
    options = {"model": pair.model} | options
    verdict = check_tokenizer(content or pair.content, name, normalize, documents, **options)
    return {check for check, fault in verdict.checks.items() if fault}


@both_types
@pytest.mark.parametrize("normalize", ["nfc", "none"])
@pytest.mark.parametrize("byte_fallback", [True, False])
def test_text_with_an_inherent_difference_does_not_fail_a_build(type, normalize, byte_fallback):
    pair = mixed(type, normalize, byte_fallback)
    documents = ["a\u2581b", "ж<unk>ж </s>", "z\u0301\u0316\u0327\u0334", "<|chat0|>\u0338....."]
    assert not failed(pair, type, None, documents, normalize, byte_fallback=byte_fallback)


@both_types
def test_a_model_that_is_missing_broken_or_different_fails_same_ids(type):
    pair = mixed(type)
    # The last has the same pieces, since the sample is in NFC, and no table.
    for model in (
        None,
        b"broken",
        mixed(type, byte_fallback=False).model,
        mixed(type, "none").model,
    ):
        assert failed(pair, type, model=model) == {"same_ids"}


def test_a_difference_that_only_a_document_shows_fails_same_ids():
    pair = mixed("spunigram")
    document = json.loads(pair.content)
    used = {piece for text in HARD_STRINGS for piece in pair.json.encode(text).tokens}
    entry = next(e for e in document["model"]["vocab"][300:] if len(e[0]) > 3 and e[0] not in used)
    entry[1] = -1000.0
    content = format_tokenizer(document)
    assert failed(pair, "spunigram", content, []) == set()
    assert failed(pair, "spunigram", content, [entry[0]]) == {"same_ids"}


@both_types
def test_unknown_characters_are_excused_only_where_declared_and_no_other_loss_is(type):
    pair = mixed(type, byte_fallback=False)
    assert failed(pair, type) >= {"bytes", "hard_strings"}
    drop = {"type": "Replace", "pattern": {"String": "\u200d"}, "content": ""}
    content = format_tokenizer(json.loads(pair.content) | {"normalizer": drop})
    assert "hard_strings" in failed(pair, type, content, byte_fallback=False)


def add_pair(suite, type, pair, model, byte_fallback=True):
    name = Name(type, "eng_latn", pair.sp.get_piece_size(), "1kb", "unscaled")
    path = format_path(name)
    files = {path: pair.content, path.replace(".json", ".model"): model}
    other = montok.store.open_store(suite).manifest("eng_latn").tokenizers[0]
    entry = Entry(
        name=name,
        files=tuple(describe_file(*file) for file in files.items()),
        settings={"normalize": "nfc", "byte_fallback": byte_fallback},
        corpus=other.corpus,
        scores=(),
        validation=Validation(passed=True, checks=()),
    )
    add_to_suite(suite, Manifest("eng_latn", (entry,), ()), files, True)
    return name


def test_validating_a_suite_checks_its_models_and_reports_stray_ones(suite):
    pair = mixed("spbpe", byte_fallback=False)
    add_pair(suite, "spbpe", pair, pair.model, byte_fallback=False)
    assert validate_suite(suite).faults == []
    add_pair(suite, "spunigram", mixed("spunigram"), pair.model)
    (suite / "spbpe_unscaled_tokenizers" / "stray.model").write_bytes(pair.model)
    differs, stray = validate_suite(suite).faults
    assert "spunigram_eng_latn_500_1kb_unscaled.json fails same_ids" in differs
    assert "stray.model is in no manifest" in stray


@both_types
def test_transformers_gives_the_ids_of_the_model(type, suite, tmp_path):
    transformers = pytest.importorskip("transformers")
    pair = mixed(type)
    name = add_pair(suite, type, pair, pair.model)
    folder = montok.fetch(name, tmp_path / "fetched", repo=suite)
    text = f" The  village <|chat0|>\n<0x41> {PRECOMPOSED}"
    for tokenizer in (
        transformers.AutoTokenizer.from_pretrained(folder),
        montok.load_transformers(name, repo=suite),
    ):
        assert tokenizer(text).input_ids == pair.sp.encode(text)
        assert tokenizer.decode(pair.sp.encode(text)) == nfc(text)
        assert (len(tokenizer), tokenizer.unk_token_id, tokenizer.pad_token_id) == (500, 0, 3)


@both_types
def test_both_files_agree_on_every_flores_language(type, real_data):
    paths = sorted((real_data / "flores" / "devtest").glob("*.txt"))
    languages = [lines_of(path) for path in paths]
    assert len(languages) == 98
    pair = trained([line for lines in languages for line in lines[:5]], type, 4000)
    for line in (line for lines in languages for line in lines[3:18]):
        assert pair.sp.decode(pair.ids(line)) == nfc(line)


@both_types
@pytest.mark.parametrize("spell", [nfc, precomposed])
def test_real_bengali_never_spells_the_nukta_in_bytes(type, spell, real_data):
    pair = trained(map(spell, lines_of(real_data / "flores/dev/ben_beng.txt")[:300]), type, 1000)
    for line in lines_of(real_data / "flores/devtest/ben_beng.txt")[:200]:
        pieces = pair.pieces(precomposed(line))
        assert pieces == pair.pieces(nfc(line))
        assert "<0xE0><0xA6><0xBC>" not in "".join(pieces)
