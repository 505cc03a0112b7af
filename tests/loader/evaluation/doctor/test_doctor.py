import json
import random
import re
import unicodedata

import pytest
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

import montok
from montok.evaluation.api import build_report
from montok.evaluation.counts import text as text_counts
from montok.opening.lookup import open_tokenizer
from montok_manifests.names import parse_name
from montok_publisher.validation.tokenizer import check_tokenizer
from support import BENGALI, ENGLISH, SAMPLE, lines_of, stock_bpe, words_of, write_lines
from support.tokenizer_zoo import byte_level, edited, ids_of, sentencepiece_model, zoo

NAME = "bpe_eng_latn_300_1kb_unscaled"


def findings_of(tokenizer, corpus=None, **options):
    return {f.check: f for f in montok.diagnose(tokenizer, corpus, **options).findings}


def in_form(form, lines):
    return [unicodedata.normalize(form, line) for line in lines]


def test_the_characters_behind_byte_fallback_are_named_with_their_shares():
    findings = findings_of(zoo("fallback"), documents=["the 汉 汉 汉 😀", "the ~"])
    found = findings["byte_fallback"]
    assert [(c.code_point, c.name, c.tokens, c.share) for c in found.characters] == [
        ("U+6C49", "CJK UNIFIED IDEOGRAPH-6C49", 9, 9 / 14),
        ("U+1F600", "GRINNING FACE", 4, 4 / 14),
        ("U+007E", "TILDE", 1, 1 / 14),
    ]
    assert found.cost == 14
    assert "normal-form" not in found.cause


@pytest.mark.parametrize("name", ["wordpiece", "unigram"])
def test_unknown_tokens_are_blamed_on_the_character_and_not_on_its_word(name):
    findings = findings_of(zoo(name), documents=["theΩ theΩ theΩ", "the ☃", "the"])
    blamed = [(c.character, c.tokens) for c in findings["unknown_characters"].characters]
    assert blamed == [("Ω", 3), ("☃", 1)]
    assert findings["round_trip"].severity == "error"
    assert findings["round_trip"].message.startswith("2 of 3 documents lose text")


@pytest.mark.parametrize(
    ("known", "written", "form", "top"),
    [
        ("\u095b\u095c \u095b\u0930", "NFC", "precomposed", "U+093C"),  # Devanagari
        ("\ufb2a\u05dc \ufb2b\u05dd", "NFC", "precomposed", "U+05C1"),  # Hebrew
        ("été né", "NFD", "NFC", "U+0301"),
    ],
)
def test_a_normal_form_gap_is_found_in_any_script(known, written, form, top):
    processor = sentencepiece_model([known] * 50, byte_fallback=True, character_coverage=1.0)
    (text,) = in_form(written, [known])
    findings = findings_of(processor, documents=[text])
    gap, fallback = findings["normal_form_gap"], findings["byte_fallback"]
    assert gap.cost == len(processor.encode(text)) - len(processor.encode(known))
    assert (gap.severity, f"in {form} form" in gap.message) == ("error", True)
    assert top in [costly.code_point for costly in fallback.characters]
    assert "normal-form gap" in fallback.cause
    assert as_advised(gap.fix, text) == known


def as_advised(fix, text):
    text = unicodedata.normalize(re.search(r"apply (NF.)", fix)[1], text)
    for pair in re.findall(r"((?:U\+\w+ )+)with (U\+\w+)", fix):
        old, new = ("".join(chr(int(point[2:], 16)) for point in side.split()) for side in pair)
        text = text.replace(old, new)
    return text


def test_the_doctors_commands_run_and_fix_its_error(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo("gpt2").save("a b.json")
    write_lines(tmp_path / "ben_beng.jsonl", [json.dumps({"bn": t}) for t in lines_of(BENGALI)])
    output = cli("doctor", "a b.json", "--corpus", "ben_beng.jsonl", "--text-field", "bn").stdout
    train, extend = (words_of(line)[1:] for line in output.splitlines()[-2:])
    assert cli(*train, "--vocab", 380).exit_code == cli(*extend, "--add", 50).exit_code == 0
    for fixed in ("extended", *tmp_path.glob("suite/bpe*/*.json")):
        assert montok.diagnose(fixed, BENGALI).passed


@pytest.mark.parametrize(("type", "advised"), [("bpe", True), ("unigram", True), ("char", False)])
def test_extending_is_advised_only_for_what_can_be_extended(type, advised):
    processor = sentencepiece_model(model_type=type, byte_fallback=True)
    found = findings_of(processor, documents=["汉"])["byte_fallback"]
    assert ("montok extend" in found.fix) == advised
    assert [command.name for command in found.commands] == ["train"] + ["extend"] * advised


def test_no_command_is_advised_that_extend_would_refuse():
    whisper, cutting = (Tokenizer.from_str(zoo("gpt2").to_str()) for _ in range(2))
    whisper.add_special_tokens(["<|notimestamps|>"])
    at_marks = pre_tokenizers.Split(Regex(r"\p{M}"), "isolated")
    cutting.pre_tokenizer = pre_tokenizers.Sequence([at_marks, cutting.pre_tokenizer])
    assert not any("extend" in found.fix for found in findings_of(whisper, BENGALI).values())
    assert "extend" not in findings_of(cutting, BENGALI)["split_at_marks"].fix


@pytest.mark.parametrize(
    ("config", "advised"),
    [('{"model_type": "llama"}', True), ('{"model_type": "qwen2"}', False), ("{", False)],
)
def test_joining_marks_is_advised_only_where_the_model_allows_another_split(
    config, advised, tmp_path
):
    zoo("gpt2").save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text(config)
    (detail,) = build_report([tmp_path], [BENGALI], details=True).details
    for diagnosis in (montok.diagnose(tmp_path, BENGALI), detail.diagnosis):
        (found,) = (each for each in diagnosis.findings if each.check == "split_at_marks")
        assert ("montok extend" in found.fix) == advised


@pytest.mark.parametrize(("text", "shared"), [("the。 the。", True), ("the 汉字。", False)])
def test_extending_for_a_character_that_scripts_share_names_the_option_that_adds_it(text, shared):
    fix = findings_of(zoo("gpt2"), documents=[text])["split_characters"].fix
    assert ("--no-only-script" in fix) == shared


@pytest.mark.parametrize("name", ["gpt2", "fallback", "wordpiece", "unigram"])
def test_a_findings_commands_are_those_that_its_fix_names(name):
    findings = findings_of(zoo(name), documents=[*lines_of(BENGALI), "the 汉"]).values()
    assert any(finding.commands for finding in findings)
    for finding in findings:
        commands = [" ".join([command.name, *command.flags]) for command in finding.commands]
        assert commands == re.findall("`montok (.*?)`", finding.fix)


def test_a_gap_that_this_corpus_is_spared_costs_nothing_and_is_no_error():
    processor = sentencepiece_model(["\u095b\u095c"] * 50, byte_fallback=True)
    gap = findings_of(processor, documents=["\u095b\u095c"])["normal_form_gap"]
    assert (gap.severity, gap.cost) == ("warning", None)


def test_a_split_at_marks_is_reported_with_the_lowest_possible_fertility():
    lines = lines_of(BENGALI)
    pretokens = sum(len(zoo("gpt2").pre_tokenizer.pre_tokenize_str(line)) for line in lines)
    found = findings_of(zoo("gpt2"), BENGALI)["split_at_marks"]
    assert found.severity == "error"
    assert found.figures["fertility_floor"] == pretokens / len(" ".join(lines).split())
    assert findings_of(zoo("gpt2"), documents=["কিক"])["split_at_marks"].cost == 2
    assert "split_at_marks" not in findings_of(zoo("marks"), BENGALI)
    assert "split_at_marks" not in findings_of(zoo("gpt2"), documents=["1\ufe0f\u20e3a ❤\ufe0fa"])


def test_findings_are_ranked_by_cost_after_errors_that_have_none(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(edited(zoo("gpt2"), lambda document: document.update(decoder=None)))
    first, second, *others = montok.diagnose(path, BENGALI).findings
    assert (first.check, second.check) == ("missing_decoder", "round_trip")
    costs = [finding.cost or 0 for finding in others]
    assert costs == sorted(costs, reverse=True) and len(set(costs)) > 1


def rename_a_byte(document):
    document["model"]["vocab"]["unused"] = document["model"]["vocab"].pop("Ā")


@pytest.mark.parametrize(
    ("damage", "finding", "check"),
    [
        (lambda document: document.update(decoder=None), "missing_decoder", "decoder"),
        (rename_a_byte, "missing_bytes", "bytes"),
        (lambda document: document["model"]["merges"].pop(), "unreachable_tokens", "reachable"),
        (lambda document: document["model"]["vocab"].update({"Ā": 40}), "clashing_ids", "size"),
    ],
)
def test_the_doctor_and_validation_give_the_same_fault(
    built_suite, tmp_path, damage, finding, check
):
    path = tmp_path / "damaged.json"
    path.write_text(edited(montok.load(NAME, repo=built_suite), damage))
    fault = check_tokenizer(path.read_bytes(), parse_name(NAME), "nfc").checks[check]
    assert findings_of(path, ENGLISH)[finding].message.lower() == f"{fault}.".lower()
    assert finding not in findings_of(NAME, ENGLISH, repo=built_suite)


def test_bytes_that_have_lost_their_first_are_not_blamed_on_a_neighbour():
    damaged = edited(byte_level(vocab=257), lambda document: document["model"]["vocab"].pop("à"))
    findings = findings_of(Tokenizer.from_str(damaged), documents=["a ক"])
    assert list(findings) == ["missing_bytes", "round_trip"]


def test_an_added_token_on_a_taken_id_is_a_clash(tmp_path):
    def add(document):
        document["added_tokens"].append(document["added_tokens"][0] | {"content": "<x>", "id": 50})

    (tmp_path / "a.json").write_text(edited(zoo("gpt2"), add))
    assert "'<x>'" in findings_of(tmp_path / "a.json", ENGLISH)["clashing_ids"].message


@pytest.mark.parametrize(
    ("normalizer", "check", "severity"),
    [
        (normalizers.Replace("village", ""), "round_trip", "error"),
        (normalizers.Lowercase(), "round_trip", "warning"),
        (normalizers.NFKC(), "hard_strings", "info"),
    ],
)
def test_a_normaliser_is_judged_by_what_it_loses(normalizer, check, severity):
    findings = findings_of(byte_level(normalizer=normalizer), documents=["Our village"])
    assert [(f.check, f.severity) for f in findings.values()] == [(check, severity)]


def test_a_normaliser_that_strips_vowel_signs_is_named_as_the_cause():
    uncased = Tokenizer.from_str(zoo("wordpiece").to_str())
    uncased.normalizer = normalizers.BertNormalizer(lowercase=True)
    found = findings_of(uncased, documents=["कल कुल कुल कूल"])["round_trip"]
    assert [command.name for command in found.commands] == ["extend"]
    cause = found.cause
    assert cause.startswith("The normaliser removes 27.3% of the letters and marks")
    assert "U+0941 DEVANAGARI VOWEL SIGN U" in cause and "'कुल' and 'कल'" in cause
    # One accent in English text is not why a character without a token is lost.
    english = findings_of(uncased, documents=[*lines_of(ENGLISH), "café ☃"])["round_trip"]
    assert "unknown token" in english.cause


@pytest.mark.parametrize("type", ["bpe", "superbpe", "unigram", "spbpe", "spunigram"])
def test_our_bengali_tokenizers_have_no_error_until_the_decoder_goes(cli, tmp_path, type):
    options = ["--type", type, *["--transition", 0.9] * (type == "superbpe")]
    cli("train", BENGALI, "--lang", "ben_beng", "--vocab", 380, "--out", tmp_path, *options)
    (path,) = tmp_path.glob("*_tokenizers/**/*.json")
    corpus = SAMPLE / "eval/ben_beng.txt"
    for file in (path, *tmp_path.glob("*_tokenizers/*.model")):
        result = cli("doctor", file, "--corpus", corpus)
        assert (result.exit_code, "ERROR" in result.stdout) == (0, False)
    path.write_text(edited(Tokenizer.from_file(str(path)), lambda d: d.update(decoder=None)))
    result = cli("doctor", path, "--corpus", corpus, "--json")
    first = json.loads(result.stdout)["findings"][0]
    assert (result.exit_code, first["check"], first["severity"]) == (1, "missing_decoder", "error")


def test_a_tokenizer_is_not_told_to_be_trained_again_in_the_same_way(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("train", BENGALI, "--lang", "ben_beng", "--vocab", 270, "--out", "small")
    (name,), (path,) = montok.available(repo="small"), tmp_path.glob("small/bpe*/*.json")
    for tokenizer in ([name, "--repo", "small"], [path]):
        output = cli("doctor", *tokenizer, "--corpus", BENGALI).stdout
        (advised,) = re.findall(r"^  montok train .*", output, re.MULTILINE)
        assert "--vocab 540" in advised
    kazakh = cli("doctor", path, "--corpus", SAMPLE / "eval/kaz_cyrl.txt").stdout
    assert "montok train" in kazakh and "--vocab" not in kazakh


def test_a_vocabulary_for_another_language_of_the_script_is_not_called_too_small():
    english = stock_bpe(lines_of(ENGLISH) * 2, 500)
    found = findings_of(english, documents=["Tiếng Việt được dùng ở đây"])["split_characters"]
    assert (found.commands[0].name, found.commands[0].flags) == ("train", ())
    own = findings_of(english, documents=[*lines_of(ENGLISH), "café"])["split_characters"]
    assert own.commands[0].flags == ("--vocab", "1000")


def test_a_superbpe_file_gets_its_language_from_its_folder(tmp_path):
    (folder := tmp_path / "superbpe_kaz_cyrl_700_2kb_unscaled_0_9").mkdir()
    zoo("superbpe").save(str(folder / "tokenizer.json"))
    assert montok.inspect_vocab(folder / "tokenizer.json").script == "cyrl"


def test_zawgyi_text_is_the_cause_for_a_vocabulary_of_unicode_burmese():
    unicode, zawgyi = "မြန်မာနိုင်ငံ ကျောင်းသားများ", "ျမန္မာႏိုင္ငံ ေက်ာင္းသားမ်ား"
    processor = sentencepiece_model([unicode] * 50, byte_fallback=True, character_coverage=1.0)
    found = findings_of(processor, documents=[zawgyi])["byte_fallback"]
    assert "Zawgyi" in found.cause and not found.commands
    assert findings_of(processor, documents=[f"{unicode} ဘဝ"])["byte_fallback"].commands
    assert "unused" not in findings_of(processor, documents=[zawgyi] * 2000)


def test_a_sample_estimates_the_costs_of_the_whole_corpus(monkeypatch):
    draw, words = random.Random(0), " ".join(lines_of(BENGALI)).split()
    documents = [" ".join(draw.choices([*words, *["é"] * 20], k=12)) for _ in range(3000)]
    tokenizer = zoo("gpt2")
    exact = findings_of(tokenizer, documents=documents)
    monkeypatch.setattr(text_counts, "SAMPLE_BYTES", 100_000)
    sampled = findings_of(tokenizer, documents=documents)
    assert sampled.keys() == exact.keys()
    assert sampled["split_characters"] == exact["split_characters"]
    assert sampled["split_at_marks"].cost == pytest.approx(exact["split_at_marks"].cost, rel=0.03)
    assert sampled["split_at_marks"].cost != exact["split_at_marks"].cost


def test_the_sample_has_both_languages_of_a_text_that_alternates(monkeypatch):
    documents = ["A river runs by the village", "বিশ্বের নদী"] * 2000
    exact = findings_of(zoo("gpt2"), documents=documents)["split_at_marks"]
    monkeypatch.setattr(text_counts, "SAMPLE_BYTES", 10_000)
    sampled = findings_of(zoo("gpt2"), documents=documents)["split_at_marks"]
    assert (sampled.severity, sampled.cost) == ("error", pytest.approx(exact.cost, rel=0.05))


def test_a_script_without_spaces_is_measured_in_characters(cli, tmp_path):
    zoo("gpt2").save(path := str(tmp_path / "t.json"))
    output = cli("doctor", path, "--corpus", write_lines(tmp_path / "a.txt", ["ที่นี่"])).stdout
    assert "18 tokens for 6 characters" in output and "fertility" not in output


def test_size_limits_what_the_doctor_reads(cli, built_suite, tmp_path):
    corpus = write_lines(tmp_path / "a.txt", ["123456789"] * 500)
    options = "--repo", built_suite, "--corpus", corpus, "--size", "1kb", "--json"
    assert json.loads(cli("doctor", NAME, *options).stdout)["words"] == 100


def test_the_nukta_and_its_cause_are_found_in_the_real_model(real_data, cli, tmp_path):
    lines = in_form("NFC", lines_of(real_data / "flores/dev/ben_beng.txt"))
    corpus = write_lines(tmp_path / "nfc.txt", lines)
    result = cli("doctor", real_data / "bn-bpe-32k.model", "--corpus", corpus, "--json")
    gap, fallback, *_ = json.loads(result.stdout)["findings"]
    assert (result.exit_code, gap["check"], fallback["check"]) == (
        1,
        "normal_form_gap",
        "byte_fallback",
    )
    top = fallback["characters"][0]
    assert (top["code_point"], top["tokens"]) == ("U+09BC", 3 * "".join(lines).count("\u09bc"))
    assert "normal-form gap" in fallback["cause"]


def test_gpt2_on_hindi_is_told_of_its_split(real_data):
    lines = lines_of(real_data / "flores/dev/hin_deva.txt")[:300]
    diagnosis = montok.diagnose("openai-community/gpt2", documents=lines)
    assert [f.check for f in diagnosis.findings if f.severity == "error"] == ["split_at_marks"]
    gpt2 = open_tokenizer("openai-community/gpt2").file.tokenizer
    assert diagnosis.tokens == sum(map(len, ids_of(gpt2, lines)))
