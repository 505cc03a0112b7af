import json

import montok
from support.runtimes import differing, hard_texts, needs_javascript, run_javascript

PROGRAM = """
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";
const { paths, texts } = JSON.parse(readFileSync(0, "utf8"));
const open = (path) => new Tokenizer(JSON.parse(readFileSync(path, "utf8")), {});
const ids = (tokenizer) => texts.map((text) => tokenizer.encode(text).ids);
console.log(JSON.stringify(paths.map(open).map(ids)));
"""


@needs_javascript
def test_new_files_give_the_same_ids_in_javascript(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [trained("unigram"), trained("unigram", pretokenizer="gpt2")]
    made += [trained(), trained("bpe", "llama.cpp"), trained("superbpe", "llama.cpp")]
    paths = [str(montok.locate(name, repo=suite)) for name, suite in made]
    found = run_javascript(PROGRAM, json.dumps({"paths": paths, "texts": hard_texts()}))
    for (name, suite), ids in zip(made, json.loads(found), strict=True):
        assert differing(montok.load(name, repo=suite), hard_texts(), ids) == [], name
