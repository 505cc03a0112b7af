"""Print what the installed library makes of tokenizer folders, to compare its versions.

python observe.py tokenizers|transformers FOLDER... < texts.json
"""

import json
import sys
from importlib import import_module

CHAT = [{"role": "user", "content": "Сәлем!"}, {"role": "assistant", "content": "আমার গ্রাম"}]


def with_tokenizers(library, folder, texts):
    tokenizer = library.Tokenizer.from_file(f"{folder}/tokenizer.json")
    if hasattr(tokenizer, "compile"):  # From 1.0 on.
        tokenizer = tokenizer.compile()
    return {"ids": [list(tokenizer.encode(text).ids) for text in texts]}


def with_transformers(library, folder, texts):
    tokenizer = library.AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(text).input_ids for text in texts]
    roles = ("bos", "eos", "pad", "unk", "mask")
    return {
        "ids": ids,
        "decoded": [tokenizer.decode(each) for each in ids],
        "without special": [tokenizer.decode(each, skip_special_tokens=True) for each in ids],
        "size": len(tokenizer),
        "length": tokenizer.model_max_length,
        "inputs": list(tokenizer("a")),
        "roles": {role: getattr(tokenizer, f"{role}_token_id") for role in roles},
        "special": sorted(tokenizer.all_special_ids),
        "chat": tokenizer.chat_template and tokenizer.apply_chat_template(CHAT, return_dict=False),
    }


def main(name, *folders):
    library, texts = import_module(name), json.load(sys.stdin)
    observe = with_tokenizers if name == "tokenizers" else with_transformers
    seen = {folder: observe(library, folder, texts) for folder in folders}
    json.dump({"version": library.__version__, "folders": seen}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
