import ast
import json
import re
import subprocess

import gguf
import pytest
import transformers
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers

import montok
from montok import InputError, ValidationError
from montok.exporting import api
from montok.formats import llama_cpp
from montok_publisher import Pipeline, load_recipe
from support import BENGALI, snapshot, stock_bpe, words_of, write_recipe
from support.extension_bases import (  # noqa: F401
    KAZAKH,
    TEMPLATE,
    base_of,
    model_folder,
    without_transformers,
)
from support.runtimes import (  # noqa: F401
    LLAMA_BIN,
    LLAMA_SOURCE,
    differing_in_llama_cpp,
    hard_texts,
    llama_cpp_ids,
    llama_cpp_on_path,
    needs_converter,
    needs_llama_cpp,
    no_llama_cpp,
)

pytestmark = pytest.mark.usefixtures("llama_cpp_on_path")
FOR = "llama.cpp"


def keys_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key.rpartition(".")[2]: field.contents() for key, field in fields.items()}


@needs_llama_cpp
@pytest.mark.parametrize("type", ["bpe", "superbpe", "spbpe"])
def test_what_is_trained_for_llama_cpp_has_the_same_ids_there(type, trained, corpus, tmp_path):
    name, suite = trained(type, FOR)
    exported = montok.export(name, tmp_path / "v.gguf", repo=suite, corpus=corpus)
    assert exported.compared > 2000
    tokenizer = montok.load(name, repo=suite)
    assert differing_in_llama_cpp(tmp_path / "v.gguf", tokenizer, hard_texts()) == []


@needs_llama_cpp
@pytest.mark.parametrize(
    ("layout", "join_marks", "split", "end"),
    [
        ("smollm", True, "qwen35", "<|endoftext|>"),
        ("smollm", False, "smollm", "<|endoftext|>"),
        ("pythia", False, "gpt-2", "<|endoftext|>"),
        ("llama3", True, "qwen35", "<|end_of_text|>"),
        ("llama3", False, "llama-bpe", "<|end_of_text|>"),
        ("llama2", False, "default", "</s>"),
    ],
)
def test_an_extension_has_the_same_ids_there(layout, join_marks, split, end, corpus, tmp_path):
    options = {"join_marks": join_marks, "runtime": FOR, "out": tmp_path / "tok"}
    extended = montok.extend(base_of(layout), corpus, add=500, **options)
    montok.export(tmp_path / "tok", tmp_path / "v.gguf")
    assert keys_of(tmp_path / "v.gguf")["pre"] == split
    assert differing_in_llama_cpp(tmp_path / "v.gguf", extended.tokenizer, hard_texts(), end) == []


@needs_llama_cpp
@pytest.mark.parametrize("type", ["bpe", "spbpe"])
def test_roles_bos_added_tokens_and_the_template_arrive(type, trained, tmp_path):
    tokens = {"special_tokens": ("<a>", "<b>", "<c>"), "added_tokens": ("<think>",)}
    roles = {"bos_token": "<c>", "eos_token": "<b>", "pad_token": "<a>"}
    options = {"add_bos": True, "chat_template": TEMPLATE, "split_digits": True}
    name, suite = trained(type, FOR, **tokens, **roles, **options)
    montok.export(name, tmp_path / "v.gguf", repo=suite)
    keys = keys_of(tmp_path / "v.gguf")
    assert [keys[f"{role}_token_id"] for role in ("bos", "eos", "padding")] == [2, 1, 0]
    assert keys["chat_template"] == TEMPLATE
    # Without special tokens in the text, llama.cpp still finds an added one.
    ids = llama_cpp_ids(tmp_path / "v.gguf", "<think><b>", "--no-parse-special")
    assert ids[:2] == [2, 3] and 1 not in ids
    text = "<think>the 1000<b>"
    assert (
        llama_cpp_ids(tmp_path / "v.gguf", text) == montok.load(name, repo=suite).encode(text).ids
    )


@needs_llama_cpp
@pytest.mark.parametrize(
    ("type", "options"),
    [("bpe", {}), ("bpe", {"normalize": "none"}), ("superbpe", {"normalize": "none"})],
)
def test_a_refusal_gives_a_text_that_differs_there_and_a_command_that_works(
    type, options, trained, corpus, cli, tmp_path
):
    name, suite = trained(type, **options)
    result = cli("export", name, "--repo", suite, "--to", "gguf", "--out", tmp_path / "new/v.gguf")
    assert (result.exit_code, snapshot(tmp_path)) == (2, {})
    found = re.search(r", so (.*) has the ids (\[.*\]), but (\[.*\]) there", result.stderr)
    text, own, theirs = map(ast.literal_eval, found.groups())
    assert len(text) <= 4
    assert montok.load(name, repo=suite).encode(text).ids == own != theirs
    nearest = llama_cpp.nearest(api.open_tokenizer(name, suite).file)
    montok.export(nearest.tokenizer, tmp_path / "nearest.gguf")
    assert llama_cpp_ids(tmp_path / "nearest.gguf", text) == theirs

    words = words_of(result.stderr.partition(": montok ")[2])
    places = {"CORPUS": corpus, "DIR": tmp_path / "suite"}
    assert cli(*(places.get(word, word) for word in words)).exit_code == 0
    assert montok.export(name, tmp_path / "v.gguf", repo=tmp_path / "suite").compared


@pytest.mark.usefixtures("no_llama_cpp")
@pytest.mark.parametrize(
    ("layout", "made_by", "to", "advised"),
    [
        ("smollm", ["extend", "--join-marks"], "gguf", "extend .* --join-marks"),
        ("smollm", ["extend", "--join-marks", "--method", "replace"], "gguf", "extend .*replace"),
        ("smollm", ["extend", "--join-marks", "--method", "expand"], "gguf", "extend"),
        ("pythia", ["extend"], "gguf", "extend .* --add 20 --for"),
        ("pythia", ["trim"], "gguf", "trim"),
        ("mistral", ["extend"], "gguf", "train"),
        ("roberta", ["extend"], "gguf", "extend .* --join-marks"),
        ("xlmr", ["extend"], "gguf", "train"),
        ("llama3", ["extend"], "tiktoken", "train"),
    ],
    ids=str,
)
def test_the_command_for_a_refused_extension_works(layout, made_by, to, advised, cli, tmp_path):
    base, (command, *options) = model_folder(tmp_path / "base", base_of(layout)), made_by
    options += ["--add", 20] if command == "extend" else []
    assert cli(command, base, "--corpus", KAZAKH, *options, "--out", tmp_path / "a").exit_code == 0
    refused = cli("export", tmp_path / "a", "--to", to, "--out", tmp_path / "v")
    advice = refused.stderr.partition(": montok ")[2]
    assert re.match(advised, advice), refused.stderr
    if advised != "train":
        places = {"CORPUS": KAZAKH, "DIR": tmp_path / "b"}
        assert cli(*(places.get(word, word) for word in words_of(advice))).exit_code == 0
        assert montok.export(tmp_path / "b", tmp_path / "v", to, unchecked=True).files


def with_added(*tokens):
    tokenizer = Tokenizer.from_str(base_of("gpt2").to_str())
    tokenizer.add_tokens(list(tokens))
    return tokenizer


@pytest.mark.usefixtures("no_llama_cpp")
def test_what_cannot_be_exact_is_refused_without_llama_cpp_too(trained, tmp_path):
    joined = montok.extend(base_of("smollm"), BENGALI, add=40, join_marks=True)
    for source, reason in [
        (api.open_tokenizer(*trained("unigram")), "Unigram.*--type bpe"),
        (api.open_tokenizer(*trained()), "no NFC normaliser, and none of llama.cpp's splits"),
        (api.open_tokenizer(*trained("spbpe")), "no NFC.*has the ids.*--type spbpe"),
        (joined.save(tmp_path / "tok"), "splits.*montok extend .*--add 40 --join-marks --for"),
        (stock_bpe([], 258, pretokenizer="gpt2", normalize="none"), "no merges"),
        (base_of("nllb"), "byte fallback"),
        (base_of("mistral"), "mark spaces"),
        (base_of("roberta"), "splits"),
        (with_added("xy", "yzz"), "'xyzz' has the added token 'xy', but 'yzz'"),
        (with_added(AddedToken("<mask>", lstrip=True)), "'<mask>' has lstrip"),
    ]:
        with pytest.raises(InputError, match=reason):
            montok.export(source, tmp_path / "v.gguf")
    assert [path.name for path in tmp_path.iterdir()] == ["tok"]


@needs_llama_cpp
def test_a_difference_that_only_llama_cpp_shows_keeps_the_old_file(trained, tmp_path):
    # Unicode 16 added this letter. llama.cpp knows 15.1, and cuts the word at it.
    corpus = tmp_path / "text.txt"
    corpus.write_text("the village\nmy \ua7cba\ua7cba\n" * 5, encoding="utf-8")
    extended = montok.extend(base_of("gpt2"), corpus, add=10, runtime=FOR)
    (tmp_path / "v.gguf").write_text("old")
    before = snapshot(tmp_path)
    with pytest.raises(ValidationError, match=r"llama.cpp: '.?\\ua7cb.?' has the ids"):
        montok.export(extended.tokenizer, tmp_path / "v.gguf", corpus=corpus, overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.usefixtures("no_llama_cpp")
def test_without_llama_cpp_nothing_is_written_unless_asked(trained, cli, tmp_path):
    name, suite = trained("bpe", FOR)
    command = "export", name, "--repo", suite, "--to", "gguf", "--out", tmp_path / "v.gguf"
    result = cli(*command)
    assert (result.exit_code, snapshot(tmp_path)) == (2, {})
    assert "llama-tokenize is not on the PATH" in result.stderr
    result = cli(*command, "--unchecked")
    assert (result.exit_code, result.stdout) == (0, f"Wrote {tmp_path / 'v.gguf'}\n")
    assert len(keys_of(tmp_path / "v.gguf")["tokens"]) == 1500


def pretrained_with(*special, **roles):
    tokenizer = Tokenizer.from_str(base_of("gpt2").to_str())
    tokenizer.add_special_tokens(list(special))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles)


@needs_llama_cpp
@pytest.mark.parametrize("save_jinja_files", [True, False])
def test_llama_cpp_finds_all_that_the_folder_says(save_jinja_files, tmp_path):
    roles = {f"{role}_token": f"<{role}!>" for role in ("bos", "eos", "pad", "unk", "sep", "mask")}
    tokenizer = pretrained_with("<turn!>", "<call!>", **roles)
    tokenizer.chat_template = {"default": TEMPLATE, "tool_use": "{{ tools }}", "a-b": "{{ 1 }}"}
    tokenizer.save_pretrained(tmp_path / "base", save_jinja_files=save_jinja_files)
    stops = tokenizer.convert_tokens_to_ids(["<turn!>", "<|endoftext|>", "<eos!>", "<call!>"])
    generation = transformers.GenerationConfig(eos_token_id=stops, suppress_tokens=[5])
    generation.save_pretrained(tmp_path / "base")
    montok.export(tmp_path / "base", tmp_path / "v.gguf")

    keys = keys_of(tmp_path / "v.gguf")
    assert (keys["chat_template"], keys["tool_use"]) == (TEMPLATE, "{{ tools }}")
    assert (keys["chat_templates"], keys["suppress_tokens"]) == (["a_b", "tool_use"], [5])
    command = LLAMA_BIN / "llama-tokenize", "-m", tmp_path / "v.gguf", "-p", "a"
    log = subprocess.run(command, capture_output=True, errors="replace", check=True).stderr
    found = re.findall(r"(\w+) token += (\d+) '", log)
    for role, token in roles.items():
        assert (role[:-6].upper(), str(tokenizer.convert_tokens_to_ids(token))) in found
    assert {int(id) for role, id in found if role == "EOG"} == set(stops)

    generation.eos_token_id.append(tokenizer.pad_token_id)
    generation.save_pretrained(tmp_path / "base")
    with pytest.raises(InputError, match="only three stop tokens"):
        montok.export(tmp_path / "base", tmp_path / "w.gguf")


@needs_llama_cpp
def test_a_model_whose_class_imposes_nfc_is_exported_for_nfc_text(tmp_path):
    model = json.loads(base_of("gpt2").to_str())["model"]
    tokenizer = transformers.Qwen2Tokenizer(model["vocab"], list(map(tuple, model["merges"])))
    tokenizer.save_pretrained(base := tmp_path / "base")
    transformers.Qwen2Config(vocab_size=len(tokenizer)).save_pretrained(base)
    montok.extend(base, KAZAKH, add=20, runtime=FOR, out=tmp_path / "tok")
    assert montok.export(tmp_path / "tok", tmp_path / "v.gguf", corpus=KAZAKH).compared
    assert keys_of(tmp_path / "v.gguf")["nfc"] is True
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path / "tok").backend_tokenizer
    texts = [auto.normalizer.normalize_str(text) for text in hard_texts()]
    assert differing_in_llama_cpp(tmp_path / "v.gguf", auto, texts) == []

    (tmp_path / "nfd.txt").write_text("cafe\u0301\n", encoding="utf-8")
    with pytest.raises(ValidationError, match="normalise your text to NFC"):
        montok.export(tmp_path / "tok", tmp_path / "w.gguf", corpus=tmp_path / "nfd.txt")
    with pytest.raises(InputError, match="montok train"):  # `extend` could not remove the NFC.
        montok.export(tmp_path / "tok", tmp_path / "t", "tiktoken")


@needs_llama_cpp
@needs_converter
def test_gemma_converts_with_its_idle_split_and_without_a_tokenizer_model(tmp_path):
    tokenizer = Tokenizer.from_str(base_of("llama2").to_str())
    tokenizer.normalizer = normalizers.Replace(" ", "\u2581")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    roles = {"bos_token": "<s>", "eos_token": "</s>"}
    model = model_folder(tmp_path / "base", tokenizer, tokenizer_config=roles)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.GemmaConfig(vocab_size=tokenizer.get_vocab_size(), **sizes, **heads)
    transformers.GemmaForCausalLM(config).save_pretrained(model)
    (model / "README.md").write_text(f"---\nbase_model: {model}\nlicense: mit\n---\n")
    assert montok.export(model, tmp_path / "m.gguf", llama_cpp=LLAMA_SOURCE).compared
    assert differing_in_llama_cpp(tmp_path / "m.gguf", tokenizer, hard_texts(), "</s>") == []
    assert str(tmp_path).encode() not in (tmp_path / "m.gguf").read_bytes()
    assert keys_of(tmp_path / "m.gguf")["license"] == "mit"


def test_bad_arguments_are_refused_and_nothing_is_lost(trained, cli, tmp_path):
    name, suite = trained("bpe", FOR)
    (tmp_path / "convert_hf_to_gguf.py").write_text("kept")
    before = snapshot(tmp_path)
    for arguments, message in [
        (["--out", tmp_path / "convert_hf_to_gguf.py"], "--overwrite"),
        (["--out", tmp_path], "does not name a file"),
        (["--out", ""], "does not name a file"),
        (["--to", "onnx"], "not a format"),
        (["--unchecked", "--corpus", BENGALI], "Give only one"),
        (["--corpus", tmp_path / "missing.txt"], "missing.txt"),
        (["--llama-cpp", suite], "has no convert_hf_to_gguf.py"),
        (["--llama-cpp", tmp_path, "--unchecked"], "not a folder with a model"),
        (["--llama-cpp", tmp_path, "--to", "tiktoken"], "only --to gguf"),
    ]:
        usual = "--repo", suite, "--to", "gguf", "--out", tmp_path / "v.gguf"
        result = cli("export", name, *usual, *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert snapshot(tmp_path) == before


@needs_llama_cpp
@needs_converter
def test_an_adapted_model_converts_and_llama_cpp_continues_text_as_transformers_does(tmp_path):
    base = base_of("smollm")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "initializer_range": 0.5, "eos_token_id": 0}
    config = transformers.LlamaConfig(vocab_size=base.get_vocab_size(), **sizes, **heads)
    settings = {"eos_token": "<|endoftext|>", "chat_template": TEMPLATE}
    model, out = model_folder(tmp_path / "base", base, tokenizer_config=settings), tmp_path / "out"
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(model)
    extended = montok.extend(model, BENGALI, add=40, join_marks=True, runtime=FOR)
    montok.resize_checkpoint(model, extended.save(tmp_path / "tok"), out, pad_to_multiple_of=64)

    assert montok.export(out, tmp_path / "m.gguf", llama_cpp=LLAMA_SOURCE).compared
    keys = keys_of(tmp_path / "m.gguf")
    assert (keys["pre"], len(keys["tokens"]), keys["chat_template"]) == ("qwen35", 512, TEMPLATE)
    assert differing_in_llama_cpp(tmp_path / "m.gguf", extended.tokenizer, hard_texts()) == []

    prompt = "আমার গ্রাম নদীর ধারে"
    inputs = transformers.AutoTokenizer.from_pretrained(out)(prompt, return_tensors="pt")
    ids = transformers.AutoModelForCausalLM.from_pretrained(out).generate(
        **inputs, max_new_tokens=4
    )
    command = LLAMA_BIN / "llama-simple", "-m", tmp_path / "m.gguf", "-n", "4", prompt
    written = subprocess.check_output(command, stderr=subprocess.DEVNULL).decode(errors="replace")
    assert written.strip() == extended.tokenizer.decode(ids[0].tolist()).strip()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--type", "unigram"], "no exact Unigram"),
        (["--type", "spunigram"], "no exact Unigram"),
        (["--type", "spbpe", "--no-byte-fallback"], "byte fallback"),
        (["--special", "<a|", "--special", "|bc>"], "cannot overlap"),
        (["--normalize", "nfc"], "normalize nfc"),
        (["--pretokenizer", "marks"], "pretokenizer marks"),
        (["--pretokenizer", r" ?\w+"], "no such split"),
        (["--pretokenizer", "gpt2", "--split-digits"], "no such split"),
        (["--pretokenizer", "gpt2", "--type", "superbpe"], "no such split"),
    ],
)
def test_train_refuses_before_it_looks_for_the_corpus(options, message, cli, tmp_path):
    result = cli(
        "train", "none.txt", "--lang", "eng_latn", "--out", tmp_path, "--for", FOR, *options
    )
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_extend_refuses_a_base_that_cannot_run_there():
    for base, options, message in [
        (base_of("gpt2"), {"method": "expand"}, "--method add"),
        (base_of("roberta"), {"join_marks": False}, "Add --join-marks"),
        (base_of("nllb"), {}, "byte fallback"),
        (with_added(AddedToken("<mask>", lstrip=True)), {"join_marks": True}, "has lstrip"),
    ]:
        with pytest.raises(InputError, match=message):
            montok.extend(base, BENGALI, add=10, runtime=FOR, **options)


@needs_llama_cpp
def test_a_swap_takes_a_donor_that_was_made_for_llama_cpp(trained, tmp_path):
    def swap(name, suite):
        options = {"method": "swap", "runtime": FOR, "out": tmp_path / "tok"}
        montok.extend(base_of("smollm"), donor=name, repo=suite, **options)

    with pytest.raises(InputError, match="Give a donor that was trained with --for"):
        swap(*trained())
    swap(*trained("bpe", FOR))
    assert montok.export(tmp_path / "tok", tmp_path / "v.gguf").compared


def test_a_recipe_takes_for_at_any_level(tmp_path):
    types = {"bpe": {}, "spbpe": {}, "unigram": {"for": None}}
    recipe = write_recipe(tmp_path, languages=["eng_latn"], tokenizers=types, **{"for": FOR})
    assert {job.type: job.pipeline for job in load_recipe(recipe).jobs} == {
        "bpe": Pipeline("qwen35", "none"),
        "spbpe": Pipeline(normalize="none"),
        "unigram": Pipeline(),
    }
    for override in ("normalize=nfc", "for=vllm"):
        with pytest.raises(InputError, match=r"llama\.cpp"):
            load_recipe(recipe, [override])
