import gzip
import io
import json
import random
import subprocess
import sys
import tarfile
import zipfile

import pyarrow.parquet
import pytest

from support import json_lines, parquet
from support.hub_server import serving

CARD = b"""---
configs:
- config_name: kk
  data_files:
  - {split: train, path: kk/train.jsonl}
  - {split: test, path: kk/test.jsonl}
- config_name: bn
  data_files:
  - {split: train, path: bn/train.jsonl}
---
"""
SPOKEN = [f"Sin {number}" for number in range(40)]


def speech():
    """As FLEURS and Common Voice are stored."""
    audio = [{"bytes": random.Random(text).randbytes(10**5), "path": "a.wav"} for text in SPOKEN]
    pairs = [{"af": text, "en": "x"} for text in SPOKEN]
    table = pyarrow.table({"text": SPOKEN, "audio": audio, "translation": pairs})
    info = json.dumps({"info": {"features": {"audio": {"_type": "Audio"}}}})
    table = table.replace_schema_metadata({"huggingface": info})
    pyarrow.parquet.write_table(table, file := io.BytesIO(), row_group_size=10)
    return file.getvalue()


def web_dataset():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, content in {"0.txt": b"een", "0.wav": bytes(99)}.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def arrow():
    table = pyarrow.table({"txt": ["een"], "wav": [{"bytes": bytes(99), "path": "a.wav"}]})
    info = json.dumps({"info": {"features": {"wav": {"_type": "Audio"}}}})
    table = table.replace_schema_metadata({"huggingface": info})
    with pyarrow.ipc.new_stream(file := io.BytesIO(), table.schema) as stream:
        stream.write_table(table)
    return file.getvalue()


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zipped:
        zipped.writestr("a.json", '["een", "twee"]')
    return file.getvalue()


REPOS = {
    "org/speech": {"data/train-00000-of-00001.parquet": speech()},
    "org/shards": {f"train-{c}.jsonl": json_lines([c * 9] * 50) for c in "abc"},
    "org/parquet-shards": {f"train-{c}.parquet": parquet([c * 9] * 50) for c in "abc"},
    "org/web": {"train/0.tar": web_dataset()},
    "org/arrow": {"train/0.arrow": arrow()},
    "org/clips": {
        "train/metadata.jsonl": b'{"file_name": "a.wav", "text": "een"}\n',
        "train/a.wav": bytes(4 * 10**6),
    },
    "org/files": {
        "README.md": b"Not text to train on",
        "afr_latn.txt": b"\xef\xbb\xbfeen\r\ntwee\r\n",
        "dev/afr_Latn.jsonl": json_lines(["drie"]),
        "dev/eng_Latn.jsonl": json_lines(["three"]),
        "parts/a.jsonl.gz": gzip.compress(json_lines(["one"])),
        "parts/b.parquet": parquet(["two"]),
        "parts/.cache/old.txt": b"Nor this",
        "parts/NOTES.md": b"Nor this",
        "cut.txt.gz": gzip.compress(b"some text\n" * 1000)[:-9],
        "all.zip": archive(),
        "empty.txt.gz": b"",
        "huge.txt": b"123456789\n" * 5_000_000,
    },
    "org/set": {
        "README.md": CARD,
        "kk/train.jsonl": json_lines(["бір", "екі"]),
        "kk/test.jsonl": json_lines(["үш"]),
        "bn/train.jsonl": json_lines(["এক"]),
    },
}

# The clients take their address on import, so they run in a process of their own.
READER = """
import json, logging, sys
import datasets.config
from montok import InputError
from montok.corpus import Corpus, Reading, Replay
from montok.corpus.sample import in_language

datasets.config.USE_PARQUET_EXPORT = False  # That would ask another host.
notes, replay = [], Replay()
logging.getLogger("montok.corpus.sources").addFilter(lambda note: notes.append(note.getMessage()))
for line in sys.stdin:
    notes.clear()
    options = json.loads(line)
    budget = options.pop("budget", None)
    try:
        replays, lang = options.pop("replay", False), options.pop("lang", None)
        corpus = in_language(Corpus(**options), lang) if lang else Corpus(**options)
        reading = Reading(corpus, budget, sources=replay.sources(corpus) if replays else None)
        documents = [document.decode() for batch in reading for document in batch.documents]
        reply = {"documents": documents, "sources": reading.digest.text().sources}
    except InputError as error:
        reply = {"error": str(error)}
    print(json.dumps(reply | ({"notes": notes} if notes else {})), flush=True)
"""


@pytest.fixture(scope="module")
def hub():
    with serving(REPOS) as hub:
        yield hub


@pytest.fixture(scope="module")
def read(hub, tmp_path_factory):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = hub.environment(tmp_path_factory.mktemp("hf"))
    with subprocess.Popen([sys.executable, "-c", READER], env=environment, **pipes) as reader:

        def read(sources, **options):
            print(json.dumps({"sources": sources, **options}), file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline())

        yield read


@pytest.mark.parametrize(
    ("path", "documents"),
    [
        ("/afr_latn.txt", ["een", "twee"]),
        ("@main/afr_latn.txt", ["een", "twee"]),
        ("/all.zip", ["een", "twee"]),
        ("/parts", ["one", "two"]),
        ("/parts/*.parquet", ["two"]),
    ],
)
def test_files_in_a_repo_read_like_local_ones(read, path, documents):
    address = f"hf://datasets/org/files{path}"
    assert read(address) == {"documents": documents, "sources": [address]}


@pytest.mark.parametrize(
    ("path", "documents"),
    [
        ("/dev", ["drie"]),
        ("@main/dev/", ["drie"]),
        ("/dev/eng_Latn.jsonl", ["three"]),
        ("/parts", ["one", "two"]),
    ],
)
def test_a_folder_of_languages_gives_one_language_as_a_local_one_does(read, path, documents):
    assert read(f"hf://datasets/org/files{path}", lang="afr_latn")["documents"] == documents


def test_a_size_takes_text_from_every_shard_of_a_dataset(read):
    for repo in ("org/shards", "org/parquet-shards"):
        documents = read(f"hf://datasets/{repo}", budget=60)["documents"]
        assert documents == ["aaaaaaaaa"] * 2 + ["bbbbbbbbb"] * 2 + ["ccccccccc"] * 2


@pytest.mark.parametrize("path", ["files/huge.txt", "files/all.zip", "shards"])
def test_a_replay_gives_the_same_documents_however_much_was_kept(read, path):
    address = f"hf://datasets/org/{path}"
    for budget in (4, 60, 30, 90) if "zip" in path else (30, 60, 30, 90):
        assert read(address, budget=budget, replay=True) == read(address, budget=budget)


def test_a_replay_downloads_nothing_again(read, hub):
    read("hf://datasets/org/files/huge.txt", budget=1000, replay=True)
    before = hub.bytes_sent
    read("hf://datasets/org/files/huge.txt", budget=500, replay=True)
    assert hub.bytes_sent - before < 10**5


def test_only_the_start_of_a_huge_file_is_fetched(read, hub):
    before = hub.bytes_sent
    assert len(read("hf://datasets/org/files/huge.txt", budget=1000)["documents"]) == 100
    assert hub.bytes_sent - before < len(REPOS["org/files"]["huge.txt"]) / 4


@pytest.mark.parametrize(
    ("repo", "field", "documents"),
    [("speech", "text", SPOKEN), ("speech", "translation.af", SPOKEN), ("clips", "Text", ["een"])],
)
def test_audio_beside_the_text_is_not_fetched(read, hub, repo, field, documents):
    before = hub.bytes_sent
    reply = read(f"hf://datasets/org/{repo}", text_field=field)
    assert reply.get("documents") == documents, reply
    assert hub.bytes_sent - before < sum(map(len, REPOS[f"org/{repo}"].values())) / 20


@pytest.mark.parametrize("repo", ["web", "arrow"])
def test_audio_that_must_be_fetched_gets_a_note_and_is_not_decoded(read, repo):
    reply = read(f"hf://datasets/org/{repo}", text_field="txt")
    assert reply.get("documents") == ["een"], reply
    assert "keeps audio or images in the same files" in reply["notes"][0]


def test_a_dataset_is_read_by_config_and_split(read):
    assert read("hf://datasets/org/set", config="kk")["documents"] == ["бір", "екі"]
    assert read("hf://datasets/org/set", config="bn")["documents"] == ["এক"]
    assert read("org/set", config="kk", split="test") == {
        "documents": ["үш"],
        "sources": ["hf://datasets/org/set (kk, test)"],
    }


@pytest.mark.parametrize(
    ("address", "options", "cause"),
    [
        ("hf://datasets/org/files/typo.txt", {}, "Check the address"),
        ("hf://datasets/org/none/a.txt", {}, "private or does not exist"),
        ("hf://datasets/org/files/cut.txt.gz", {}, "cut short"),
        ("hf://datasets/org/none", {}, "private or does not exist"),
        ("hf://datasets/org/set", {}, "'kk', 'bn'"),
        ("hf://datasets/org/set", {"config": "kk", "split": "dev"}, "'train', 'test'"),
        ("hf://datasets/org/set", {"config": "kk", "text_field": "body"}, "has no field 'body'"),
        ("org/set", {}, "is not a file or a folder"),
    ],
)
def test_a_miss_names_the_address_and_the_cause(read, address, options, cause):
    error = read(address, **options)["error"]
    assert address in error
    assert cause in error


def test_an_archive_without_bytes_is_refused(read):
    assert "empty.txt.gz: the file has no" in read("hf://datasets/org/files/empty.txt.gz")["error"]
