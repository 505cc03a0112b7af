import codecs
from collections import Counter

import pytest
import yaml

from montok import InputError
from montok.suites.stores import open_store
from montok.text.pipeline import Pipeline
from montok_manifests.tokenizer_types import TYPES
from montok_publisher.recipe import load_recipe, schema
from montok_publisher.steps.plan import expected_bytes
from support import ROOT, snapshot, write_recipe

EXAMPLES = ROOT / "examples"
PLAIN = """\
languages: [afr_latn, eng_latn]
corpus: "text/{lang}.txt"
min_frequency: 3
tokenizers:
  bpe:
    vocab: [300, 350]
"""


def names(recipe):
    return [name for job in recipe.jobs for name in job.names(0)]


def test_the_montok_example_has_the_published_grid():
    recipe = load_recipe(EXAMPLES / "montok.yaml")
    made = Counter((name.type, name.scaling) for name in names(recipe))
    each = {"bpe": 10, "unigram": 8}
    assert made == {
        **{(type, s): 98 * each[type] for type in each for s in ("scaled", "unscaled")},
        ("superbpe", "unscaled"): 98 * 36,
    }
    first = recipe.jobs[0]
    assert list(first.target_tokens) == list(range(50_000, 74_001, 1000))
    assert first.corpus.addresses == ("hf://datasets/goldfish-models/fish-food/afr_latn.txt",)
    assert "superbpe_afr_latn_114688_300mb_unscaled_0_8" in map(str, names(recipe))


def test_the_sozkz_example_builds_on_other_text(cli, tmp_path):
    overrides = [f"corpus={EXAMPLES}/sample/train/{{lang}}.txt", "tokenizers.spunigram.size=null"]
    overrides += ["tokenizers.bpe.vocab=300", "tokenizers.spunigram.vocab=450"]
    assert cli("build", EXAMPLES / "sozkz.yaml", *overrides, "--out", tmp_path).exit_code == 0
    bpe, sibling = (e.settings for e in open_store(tmp_path).manifest("kaz_cyrl").tokenizers)
    assert (bpe["pretokenizer"], bpe["normalize"]) == ("gpt2", "none")
    assert sibling["special_tokens"][2:4] == ["<unk>", "<extra_id_0>"]
    assert len(sibling["special_tokens"]) == 3 + 128


def test_the_bengali_example_has_the_thirteen_models():
    recipe = load_recipe(EXAMPLES / "bengali.yaml")
    assert Counter(name.lang for name in names(recipe)) == {"ben_beng": 8, "mul_zyyy": 5}
    assert [budget for _, budget in recipe.jobs[-1].parts()] == [1500 * 10**6] * 2
    assert {job.sentencepiece.coverage for job in recipe.jobs} == {0.9999}


def test_the_manual_names_every_key():
    """A new field of `Pipeline` or `Corpus` becomes a key by itself."""
    manual = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").partition("## Keys")[2]
    keys = {key for table in schema._LEVELS.values() for key in table} - set(TYPES)
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_an_inner_level_wins_and_null_takes_back(tmp_path):
    recipe = write_recipe(
        tmp_path,
        normalize="none",
        min_frequency=3,
        pretokenizer="gpt2",
        card={"license": "mit", "credit": "A library"},
        tokenizers={"bpe": {"min_frequency": 4}, "unigram": None, "spbpe": {}},
        per_language={
            "eng_Latn": {
                "normalize": None,
                "card": {"credit": "Another"},
                "tokenizers": {"unigram": None},
            },
            "zul_latn": {"min_frequency": 9},
        },
    )
    jobs = {(job.language[:3], job.type): job for job in load_recipe(recipe).jobs}
    assert list(jobs) == [
        ("afr", "bpe"),
        ("afr", "unigram"),
        ("afr", "spbpe"),
        ("eng", "bpe"),
        ("eng", "spbpe"),
    ]
    assert [jobs["afr", type].min_frequency for type in ("bpe", "unigram")] == [4, 3]
    assert jobs["afr", "bpe"].pipeline == Pipeline("gpt2", "none")
    assert jobs["eng", "spbpe"].pipeline == Pipeline()
    assert (jobs["eng", "bpe"].credit, jobs["eng", "bpe"].license) == ("Another", "mit")


def test_paths_start_from_the_file_and_those_of_overrides_from_here(tmp_path):
    recipe = write_recipe(tmp_path, PLAIN)
    overrides = [
        "eval={Lang}.dev",
        "corpus.text_field=body",
        "card.credit=A: b #2",
        "languages=afr_latn",
    ]
    (job,) = load_recipe(recipe, [*overrides, "tokenizers.bpe.vocab=[400, 500]"]).jobs
    assert (job.corpus.addresses, job.corpus.text_field) == (
        (str(tmp_path / "text/afr_latn.txt"),),
        "body",
    )
    assert (job.eval.addresses, job.credit, job.vocab) == (("afr_Latn.dev",), "A: b #2", [400, 500])


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n\r\n").encode(),
        PLAIN.encode("utf-16"),
        f"# My recipe\n---\n{PLAIN}".encode(),
        PLAIN.replace("min_frequency", "Min-Frequency").replace("bpe", "BPE").encode(),
        PLAIN.replace("[300, 350]", "300,350")
        .replace("[afr_latn, eng_latn]", "eng_Latn afr-Latn")
        .encode(),
    ],
)
def test_a_recipe_as_editors_save_it_gives_the_same_jobs(tmp_path, saved):
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert (
        load_recipe(tmp_path / "saved.yaml").jobs == load_recipe(write_recipe(tmp_path, PLAIN)).jobs
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("langauges=afr_latn", "no key 'langauges'. The nearest is 'languages'"),
        (
            "tokenizers.bpe.vocab_size=300",
            "At tokenizers.bpe: there is no key 'vocab_size'. The nearest is 'vocab'",
        ),
        ("tokenizers.unigarm.vocab=300", "no key 'unigarm'. The nearest is 'unigram'"),
        ("eval={text_field: a}", "At eval: each source needs its address"),
        ("per_language.afr_latn.card.licence=mit", "The nearest is 'license'"),
        ("vocab=300", "'vocab' goes under a type in tokenizers"),
        ("tokenizers.bpe.vocab=8k", "At tokenizers.bpe.vocab: input should be a valid integer"),
        ("tokenizers=bpe", "At tokenizers: give keys here, such as spbpe"),
        ("tokenizers.bpe=null", "no tokenizers for afr_latn"),
        ("tokenizers.bpe.transitions=0.8", "For bpe in afr_latn: Only superbpe has a transition"),
        ("tokenizers.bpe.coverage=0.99", "coverage is an option of spbpe and spunigram"),
        ("languages=english", "eng_latn for English"),
        ("languages=", "names no language"),
        ("corpus=", "There is no corpus"),
        ("corpus=[]", "corpus has no name"),
        ("corpus=a/{language}.txt", "{language} is not a placeholder"),
        ("corpus=[{source: a, share: 1}, {source: b, share: 1}]", "Shares are fractions of a size"),
        ("corpus=[{source: a, share: 1}, b]", "Give every source"),
        ("corpus=[{source: a, encoding: utf-16}, b]", "different reading options"),
        ("eval=[{source: a, share: 1}]", "read whole"),
        ("scalings=scaled", "Give one"),
        ("size=300", "not a corpus size"),
        ("floors.max_fertility=-1", "not a threshold"),
        ("special_tokens=<x{0..999999}>", "must count upwards"),
        ("special_tokens=<s>,</s>", "one token or several. Give a list"),
        ("pretokenizer=“gpt2”", "curly quotes"),
        ("card.license=CC BY 4.0", "not the Hub's id of a licence"),
        ("tokenizers.bpe.vocab=[yes]", "should be a valid integer"),
        ("tokenizers.superbpe.transitions=[0_8]", "such as 0.8"),
        ("format=2", "Upgrade montok"),
        ("size", "Write key=value"),
        ("eval=[a", "The override of eval, line 1 is not valid YAML"),
    ],
)
def test_a_bad_key_or_value_says_how_to_fix_it(cli, tmp_path, override, message):
    result = cli("build", write_recipe(tmp_path, PLAIN), override, "--out", tmp_path / "suite")
    assert (result.exit_code, (tmp_path / "suite").exists()) == (2, False)
    assert message in result.stderr


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
BAD_FILES = {
    "empty": (b"", "is not a recipe"),
    "tabs": (PLAIN.replace("  bpe", "\tbpe").encode(), "line 5 is not valid YAML"),
    "twice": (f"{PLAIN}min-frequency: 1\n".encode(), "line 7 .* min-frequency is given twice"),
    "unquoted": (PLAIN.replace('"text/{lang}.txt"', "{lang}.txt").encode(), "put single quotes"),
    "curly": (PLAIN.replace('"text/{lang}.txt"', "“a.txt”").encode(), "line 2 .* straight"),
    "pasted": (PLAIN.replace("  ", "\xa0\xa0").encode(), "line 5 .* no-break space"),
    "windows": (PLAIN.replace("text/", "C:\\data").encode(), "line 2 .* single quotes"),
    "two": (f"{PLAIN}---\n{PLAIN}".encode(), "expected a single document"),
    "tagged": (b"languages: !!timestamp x", "not valid YAML"),
    "page": (b"<!DOCTYPE html>\n<html>", "is a web page"),
    "latin-1": (f"{PLAIN}# André\n".encode("latin-1"), "UTF-8"),
    "code": (b"languages: !!python/object/apply:os.getcwd []", "not valid YAML"),
    "circular": (b"languages: &a [*a]", "not valid YAML"),
    "aliases": (LAUGHS.encode(), "fewer aliases"),
    "corpus": (b"text " * 10**6, "over 1 MB"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, kind):
    content, message = BAD_FILES[kind]
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.yaml.*{message}"):
        load_recipe(tmp_path / "bad.yaml")


def test_a_value_stays_as_typed_whatever_yaml_would_take_it_for(tmp_path):
    more = "special_tokens: [no, 007, 1.10, 1:30]\ncard: {title: 2024-01-01, license: MIT}\n"
    (job, _) = load_recipe(write_recipe(tmp_path, PLAIN.replace("300", "0300") + more)).jobs
    assert job.pipeline.special_tokens == ("no", "007", "1.10", "1:30")
    assert (job.vocab, job.about.title, job.license) == ([300, 350], "2024-01-01", "mit")


def test_a_mapping_can_be_merged_into_another(tmp_path):
    merging = PLAIN.replace("bpe:", "bpe: &grid") + "  spbpe: {<<: *grid, byte_fallback: no}\n"
    job = load_recipe(write_recipe(tmp_path, merging)).jobs[1]
    assert (job.type, job.vocab, job.sentencepiece.byte_fallback) == ("spbpe", [300, 350], False)


def test_a_dry_run_prints_a_recipe_and_its_plan_and_writes_nothing(cli, tmp_path):
    recipe, overrides = write_recipe(tmp_path, PLAIN), ["size=2mb", "scalings=unscaled,scaled"]
    before = snapshot(tmp_path)
    result = cli("build", recipe, *overrides, "--dry-run", "--out", tmp_path / "suite")
    assert (result.exit_code, snapshot(tmp_path)) == (0, before)
    assert yaml.safe_load(result.stdout)["size"] == "2mb"
    assert f"# eng_latn bpe 2mb scaled: 2 from {tmp_path / 'text/eng_latn.txt'}" in result.stdout
    assert "# Jobs: 4. Tokenizers: up to 8. Disk: about 1 MB." in result.stdout
    (tmp_path / "printed.yaml").write_text(result.stdout, encoding="utf-8")
    assert load_recipe(tmp_path / "printed.yaml").jobs == load_recipe(recipe, overrides).jobs


def test_the_expected_disk_use_is_within_a_half_of_the_real_one(cli, real_data, tmp_path):
    grids = {type: {"vocab": 4096} for type in ("bpe", "unigram", "superbpe", "spbpe", "spunigram")}
    keys = {
        "languages": "afr_latn, ben_beng",
        "corpus": f"{real_data}/{{lang}}.txt",
        "size": "500kb",
    }
    recipe = write_recipe(tmp_path, tokenizers=grids, **keys)
    assert cli("build", recipe, "--out", tmp_path / "suite").exit_code == 0
    entries = [e for m in open_store(tmp_path / "suite").manifests() for e in m.tokenizers]
    for job, entry in zip(load_recipe(recipe).jobs, entries, strict=True):
        assert 0.5 < sum(file.bytes for file in entry.files) / expected_bytes(job) < 1.5, entry.name


def test_an_override_keeps_a_leading_apostrophe_and_a_licence_its_plus_signs(tmp_path):
    overrides = ["card.title=‘n Stel #1", "card.license=OpenRAIL++"]
    job = load_recipe(write_recipe(tmp_path), overrides).jobs[0]
    assert (job.about.title, job.license) == ("‘n Stel #1", "openrail++")


def test_a_language_that_an_override_drops_is_not_taken_for_a_typo(tmp_path, caplog):
    own = {"qaa_latn": {"size": "1kb"}}
    recipe = write_recipe(tmp_path, languages=["qaa_latn", "eng_latn"], per_language=own)
    assert len(load_recipe(recipe, ["languages=eng_latn"]).jobs) == 1
    assert caplog.messages == []
