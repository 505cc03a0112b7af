"""The base is what its own loader makes of it: transformers, or sentencepiece for a bare file."""

import json

import pytest
from tokenizers import Tokenizer

import montok
from montok.extension import folder
from montok.opening import auto_tokenizer
from support import lines_of, write_lines
from support.extension_bases import ALL_LAYOUTS, BENGALI, KAZAKH, TEMPLATE, model_folder, sample
from support.tokenizer_zoo import sentencepiece_model

transformers = pytest.importorskip("transformers")
opened = transformers.AutoTokenizer.from_pretrained

ENGLISH = lines_of(sample("eng_latn"))
TEXTS = [*ENGLISH[:4], "The  Village   12", " the", "a\tb\n"]
CHAT = [{"role": "user", "content": "the village"}]


def configured(path, layout, tokenizer_class, **config):
    config["tokenizer_class"] = tokenizer_class
    return model_folder(path / "base", ALL_LAYOUTS[layout](), tokenizer_config=config)


def with_only_a_model(path, name, model_type, **config):
    """As older models are published, without a tokenizer.json."""
    fallback = config["tokenizer_class"] == "LlamaTokenizer"
    model = sentencepiece_model(ENGLISH, model_type=model_type, byte_fallback=fallback)
    (path / "base").mkdir()
    (path / "base" / name).write_bytes(model.serialized_model_proto())
    (path / "base/tokenizer_config.json").write_text(json.dumps(config))
    return path / "base"


def nllb(path):
    name = "sentencepiece.bpe.model"
    tokenizer = opened(with_only_a_model(path, name, "bpe", tokenizer_class="NllbTokenizer"))
    tokenizer.add_special_tokens({"extra_special_tokens": ["eng_Latn", "fra_Latn", "deu_Latn"]})
    tokenizer.save_pretrained(path / "full")
    return path / "full"


BASES = {
    "bos and eos": lambda path: with_only_a_model(
        path,
        "tokenizer.model",
        "bpe",
        tokenizer_class="LlamaTokenizer",
        add_bos_token=True,
        add_eos_token=True,
    ),
    "shifted ids": lambda path: with_only_a_model(
        path, "sentencepiece.bpe.model", "unigram", tokenizer_class="XLMRobertaTokenizer"
    ),
    "language codes": nllb,
    "the class lowers the case": lambda path: configured(path, "bert", "BertTokenizer"),
    "the class has no digit split": lambda path: configured(path, "smollm", "GPT2Tokenizer"),
    "the class adds tokens": lambda path: configured(path, "gpt2", "RobertaTokenizer"),
    "the configuration adds a space": lambda path: configured(
        path, "gpt2", "GPT2Tokenizer", add_prefix_space=True, chat_template=TEMPLATE
    ),
    "infilling": lambda path: configured(path, "llama2", "CodeLlamaTokenizer"),
}


def uses(tokenizer, text):
    def named(batch):
        ids = batch.keys() & {"input_ids", "labels"}
        return dict(batch) | {key: tokenizer.convert_ids_to_tokens(batch[key]) for key in ids}

    return [
        named(tokenizer(text, text_target=text)),
        named(tokenizer(text, text)),
        tokenizer.decode(tokenizer(text).input_ids),
        tokenizer.chat_template and tokenizer.apply_chat_template(CHAT, tokenize=False),
    ]


@pytest.mark.parametrize("case", BASES)
@pytest.mark.parametrize("trim", [False, True])
def test_old_text_is_treated_as_by_the_bases_own_class(case, trim, tmp_path):
    base, out = BASES[case](tmp_path), tmp_path / "out"
    texts = [text for text in TEXTS if "\n" not in text] if trim else TEXTS
    if trim:
        montok.trim(base, write_lines(tmp_path / "c.txt", texts), out=out)
    else:
        montok.extend(base, BENGALI, add=60, join_marks=False, keep_normalizer=True, out=out)
    languages = {"src_lang": "fra_Latn", "tgt_lang": "deu_Latn"} if case == "language codes" else {}
    old, new = opened(base, **languages), opened(out, **languages)
    assert (type(new), new.special_tokens_map) == (type(old), old.special_tokens_map)
    assert trim or new.get_vocab().items() >= old.get_vocab().items()
    file, plain = Tokenizer.from_file(str(out / "tokenizer.json")), opened(out)
    for text in texts:
        assert uses(new, text) == uses(old, text)
        assert file.encode(text).ids == plain(text).input_ids


@pytest.mark.parametrize(("corpus", "join_marks"), [(KAZAKH, None), (BENGALI, False)])
def test_with_its_own_split_an_encoder_keeps_add_prefix_space(corpus, join_marks, tmp_path):
    base = configured(tmp_path, "gpt2", "RobertaTokenizer")
    montok.extend(base, corpus, add=20, join_marks=join_marks, out=tmp_path / "out")
    old, new = (opened(path, add_prefix_space=True) for path in (base, tmp_path / "out"))
    words = new(["the", "village"], is_split_into_words=True)
    assert words == old(["the", "village"], is_split_into_words=True)
    assert words.tokens()[1] == "Ġthe"


@pytest.mark.parametrize(
    ("tokenizer_class", "add_prefix_space"),
    [("RobertaTokenizer", True), ("PreTrainedTokenizerFast", False)],
)
def test_an_encoder_that_loses_no_option_has_its_marks_joined(
    tokenizer_class, add_prefix_space, tmp_path
):
    config = {"add_prefix_space": add_prefix_space, "mask_token": "<mask>"}
    base = configured(tmp_path, "gpt2", tokenizer_class, **config)
    assert montok.extend(base, BENGALI, add=20, out=tmp_path / "out").summary["marks_joined"]
    old, new = (opened(path, add_prefix_space=True) for path in (base, tmp_path / "out"))
    assert new(["the"], is_split_into_words=True) == old(["the"], is_split_into_words=True)


def test_a_swap_keeps_the_chat_template_and_the_inputs_of_the_model(tmp_path):
    template = "{{ cls_token + messages[0]['content'] }}"
    base = configured(tmp_path, "bert", "BertTokenizer", chat_template=template)
    donor = ALL_LAYOUTS["gpt2"]()
    montok.extend(base, donor=donor, method="swap", out=tmp_path / "out")
    old, new = opened(base), opened(tmp_path / "out")
    assert new.tokenize("The village") == donor.encode("The village").tokens
    assert new("a", "a").token_type_ids == old("a", "a").token_type_ids
    assert new.apply_chat_template(CHAT, tokenize=False) == "[CLS]the village"


def test_language_codes_that_a_swap_would_lose_refuse_it(tmp_path):
    with pytest.raises(montok.ValidationError, match=r"NllbTokenizer.*allows no other split"):
        montok.extend(nllb(tmp_path), donor=ALL_LAYOUTS["gpt2"](), method="swap")


@pytest.mark.parametrize(
    ("lost", "fault"), [("padding_side", "other padding_side"), ("src_lang", "other ids")]
)
def test_a_setting_that_is_lost_fails_the_check(lost, fault, tmp_path, monkeypatch):
    base = opened(nllb(tmp_path), src_lang="fra_Latn", padding_side="left")

    def without(*arguments, companions=folder.inherited_companions, **options):
        config = json.loads(companions(*arguments, **options)["tokenizer_config.json"])
        del config[lost]
        return {"tokenizer_config.json": json.dumps(config).encode()}

    monkeypatch.setattr(folder, "inherited_companions", without)
    with pytest.raises(montok.ValidationError, match=fault):
        montok.extend(base, BENGALI, add=20)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"tokenizer_class": "WhisperTokenizer"}, "read new ids as timestamps"),
        ({"tokenizer_class": "ByT5Tokenizer"}, "ByT5Tokenizer is written in Python"),
        (
            {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}},
            "custom code",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_cause(config, cause, tmp_path):
    with pytest.raises(montok.InputError, match=cause):
        montok.extend(configured(tmp_path, "gpt2", **config), BENGALI, add=20, out=tmp_path / "o")
    assert not (tmp_path / "o").exists()


def test_whisper_is_trimmed_with_its_special_tokens_in_order_and_its_spellings(tmp_path):
    tokenizer = ALL_LAYOUTS["gpt2"]()
    special = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    tokenizer.add_special_tokens(special)
    files = {
        "tokenizer_config": {"tokenizer_class": "WhisperTokenizer"},
        "normalizer": {"colour": "color"},
        "generation_config": {"suppress_tokens": [tokenizer.token_to_id("Ġthe")]},
    }
    base = model_folder(tmp_path / "base", tokenizer, **files)
    montok.trim(base, BENGALI, out=tmp_path / "out")
    old, new = (opened(path, language="en", task="transcribe") for path in (base, tmp_path / "out"))
    assert uses(new, " the") == uses(old, " the")
    assert new.convert_ids_to_tokens(range(len(new) - 4, len(new))) == special
    assert (len(new) < len(old), new.normalize("Colour")) == (True, "color")


def test_without_transformers_a_folder_that_only_it_can_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(auto_tokenizer, "find_spec", lambda name: None)
    with pytest.raises(montok.MissingExtraError, match="pip install transformers"):
        montok.extend(BASES["shifted ids"](tmp_path), BENGALI, add=20)


@pytest.mark.parametrize("change", ["add", "replace", "trim"])
def test_merges_that_were_strings_stay_strings(change, tmp_path):
    base = configured(tmp_path, "smollm", "GPT2Tokenizer")
    document = json.loads((base / "tokenizer.json").read_bytes())
    document["model"]["merges"] = list(map(" ".join, document["model"]["merges"]))
    (base / "tokenizer.json").write_text(json.dumps(document))
    if change == "trim":
        result = montok.trim(base, sample("eng_latn"))
    else:
        result = montok.extend(base, KAZAKH, add=20, method=change)
    merges = json.loads(result.tokenizer_files["tokenizer.json"])["model"]["merges"]
    assert set(map(type, merges)) == {str}


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize("dummy_prefix", [False, True])
@pytest.mark.parametrize("remove_spaces", [False, True])
def test_a_bare_model_keeps_the_ids_around_its_own_symbols(model_type, dummy_prefix, remove_spaces):
    model = sentencepiece_model(
        ENGLISH,
        model_type=model_type,
        byte_fallback=True,
        user_defined_symbols=["<br>", "<b>", "▁▁▁"],
        add_dummy_prefix=dummy_prefix,
        remove_extra_whitespaces=remove_spaces,
    )
    result = montok.extend(model, BENGALI, add=90, only_script=True)
    for text in ["the<br>the", "<br>the", "the <br> the <b><br>", " <b> ", "a   the", *TEXTS]:
        assert result.tokenizer.encode(text).ids == model.encode(text)
    assert any(token.text.startswith(" ") for token in result.record.tokens)


def test_a_symbol_that_no_tokenizer_json_can_protect_is_refused():
    options = {"user_defined_symbols": ["ﬁ"], "normalization_rule_name": "nmt_nfkc"}
    with pytest.raises(montok.InputError, match=r"No tokenizer\.json gives the ids"):
        montok.extend(sentencepiece_model(ENGLISH, **options), BENGALI, add=20)
