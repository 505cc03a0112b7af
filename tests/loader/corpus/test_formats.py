"""Corpora as people have them. Each file is written by the library or format that people use."""

import gzip
import io
import json
import re
import shutil
import subprocess
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok import InputError
from montok.corpus import Corpus, plain_text, read_documents, records, tables
from support import generated_lines, json_lines, needs_posix_shell, parquet, table

TEXTS = ["2020-01-01", "One, two", 'She said "yes"; [left]', " Қазақ тілі", "আমি পড়ি", "NA"]
PLAIN = "".join(f"{text}\n" for text in TEXTS).encode()
RECORDS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
PAIRS = [{"translation": {"af": text, "en": "x"}} for text in TEXTS]
ROWS = [[n, "kaz", text] for n, text in enumerate(TEXTS, 1)]
NUMBERED = "".join(f"{n}\t{text}\n" for n, text in enumerate(TEXTS, 1)).encode()
LEIPZIG = {
    "kaz_news_10K/kaz_news_10K-co_s.txt": b"1\t7\t3\t12.5\n2\t9\t3\t8.1\n",
    "kaz_news_10K/kaz_news_10K-sentences.txt": NUMBERED,
    "kaz_news_10K/kaz_news_10K-words.txt": b"1\tOne\t1\n2\ttwo\t1\n",
}
FILES = {
    "corpus/README.md": b"Not text",
    "corpus/a.txt": b"\xef\xbb\xbf" + "\r\n".join(TEXTS[:2]).encode(),
    "corpus/b.jsonl.gz": gzip.compress(json_lines(TEXTS[2:4])),
    "corpus/c/d.csv": table(TEXTS[4:]),
    "corpus/logo.png": b"\x89PNG",
    "__MACOSX/corpus/._a.txt": bytes(80),
}


def as_json(value, **options):
    return json.dumps(value, **options).encode()


def as_json_lines(rows):
    return b"\n".join(map(as_json, rows))


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in reversed(files.items()):
            archive.writestr(name, content)
    return file.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(f"./{name}")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def read(path, content=None, budget=None, **options):
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(read_documents(Corpus(path, **options), budget))


WITH_TOOLS = [
    {"role": "assistant", "tool_calls": [{"type": "function"}]},
    {"content": [{"type": "image_url", "image_url": {}}, {"type": "text", "text": TEXTS[0]}]},
    {"content": None},
    *({"content": text} for text in TEXTS[1:]),
]
HEADER = ["id", "lang", "Text"]
SAME_TEXT = {
    "array.json": (as_json(RECORDS), "text"),
    "indented.json": (b"\xef\xbb\xbf" + as_json(RECORDS, indent=2).replace(b"\n", b"\r\n"), "text"),
    "strings.json.gz": (gzip.compress(as_json([*TEXTS, None])), "text"),
    "objects.json": (b"\n".join(as_json(record, indent=1) for record in RECORDS), "text"),
    "wrapped.json": (as_json({"version": 1, "data": RECORDS}, indent=1), "data.text"),
    "nested.jsonl": (as_json_lines([*PAIRS, {"translation": None}]), "Translation.AF"),
    "nested.parquet": (as_parquet(PAIRS), "translation.af"),
    "dotted.jsonl": (json_lines(TEXTS, "a.b"), "a.b"),
    "dotted.parquet": (parquet(TEXTS, "a.b"), "a.b"),
    "lists.jsonl": (json_lines([TEXTS[:4], [], TEXTS[4:]]), "text"),
    "lists.parquet": (parquet([TEXTS[:4], TEXTS[4:]]), "text"),
    "chat.jsonl": (as_json({"messages": [{"content": t} for t in TEXTS]}), "messages.content"),
    "no-header.csv": (table(TEXTS).partition(b"\n")[2], "2"),
    "hinted.csv": (b"sep=;\n\n" + table(TEXTS, ";").partition(b"\n")[2] + b";\n", "2"),
    "one-column.csv": (table(TEXTS, header=["text"]).partition(b"\n")[2], "1"),
    "spaced.csv": (b"".join(b'7, "%s"\n' % t.replace('"', '""').encode() for t in TEXTS), "2"),
    "semicolons.txt": (table(TEXTS, ";").partition(b"\n")[2], "2"),
    "numbered.tsv": (NUMBERED, "2"),
    "pandas.csv": (table(TEXTS, header=["", "1"]), "1"),
    "leipzig-sentences.txt": (NUMBERED, "2"),
    "pipes.txt": (NUMBERED.replace(b"\t", b"|"), "2"),
    "tabs.csv": (NUMBERED, "2"),
    "one-column.tsv": (PLAIN, "1"),
    "rows.json": (as_json(ROWS), "3"),
    "rows.jsonl": (as_json_lines(ROWS), "3"),
    "star.json": (as_json({"text": dict(zip("abcdef", TEXTS, strict=True))}), "text.*"),
    "tool-calls.jsonl": (as_json({"messages": WITH_TOOLS}), "messages.content"),
    "only-a-call.jsonl": (as_json_lines({"m": [message]} for message in WITH_TOOLS), "m.content"),
    "spark.zip": (zipped({"a.parquet": parquet(TEXTS), "_metadata": bytes(9)}), "text"),
    "half-an-emoji.jsonl": (as_json_lines({"text": f"{t}\ud83d"} for t in TEXTS), "text"),
    "binary.parquet": (parquet([text.encode() for text in TEXTS]), "text"),
    "indexed.tar.xz": (tarred({"a.parquet": parquet(TEXTS)}, "xz"), "text"),
    "plain.xlsx": (workbook([HEADER, *ROWS]), "text"),
    "titled.xlsx": (workbook([["Text"], [], HEADER, *ROWS, [], [7, "", "#N/A"]]), "text"),
    "sheets.xlsx": (workbook([["Notes"]], [HEADER, *ROWS[:2]], [HEADER, *ROWS[2:]]), "text"),
    "no-header.xlsx": (workbook(ROWS), "3"),
    "files.zip": (zipped(FILES), "text"),
    "powershell.zip": (zipped({p.replace("/", "\\"): c for p, c in FILES.items()}), "text"),
    "leipzig.tar.gz": (tarred(LEIPZIG, "gz"), "2"),
    "indexed.zip": (zipped({"a.parquet": parquet(TEXTS)}), "text"),
    "files.tar": (tarred(FILES), "text"),
    "files.tgz": (tarred(FILES, "gz"), "text"),
    **{f"files.tar.{kind}": (tarred(FILES, kind), "text") for kind in ("gz", "bz2", "xz")},
    "files.tar.zst": (pyarrow.compress(tarred(FILES), "zstd", asbytes=True), "text"),
}


@pytest.mark.parametrize("name", SAME_TEXT)
def test_every_form_gives_the_same_documents(tmp_path, name):
    content, field = SAME_TEXT[name]
    assert read(tmp_path / name, content, text_field=field) == TEXTS
    assert [path.name for path in tmp_path.iterdir()] == [name]


@given(
    texts=st.lists(st.text(st.characters(exclude_categories=["Cs"]))),
    block=st.integers(3, 30),
    options=st.fixed_dictionaries(
        {"indent": st.sampled_from([None, 1]), "ensure_ascii": st.booleans()}
    ),
)
def test_an_array_is_the_same_wherever_its_blocks_end(tmp_path_factory, texts, block, options):
    texts = [*texts, "last"]
    items = [{"n": -1.5e-7, "ok": False, "text": text} if len(text) % 2 else text for text in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_BLOCK", block)
        documents = read(
            tmp_path_factory.getbasetemp() / "a.json", as_json([None, *items], **options)
        )
    assert documents == [text for text in texts if text.strip()]


@pytest.mark.parametrize("name", ["a.json", "a.zip", "a.tar.gz"])
def test_the_start_of_a_large_file_is_read_in_little_memory(tmp_path, name):
    content = as_json(["word " * 200] * 30_000)
    pack = {"a.zip": zipped, "a.tar.gz": lambda files: tarred(files, "gz")}.get(name)
    (tmp_path / name).write_bytes(pack({"a.json": content}) if pack else content)
    tracemalloc.start()
    count = len(read(tmp_path / name, budget=10_010))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < len(content) / 5) == (10, True)


LONG = {"a.txt": b"one\n" * 128, "b.txt": "\n".join(generated_lines(2000)).encode()}
FAULTS = {
    "cut.json": (as_json(RECORDS)[:-1], "closing ].*cut short"),
    "cut-item.json": (as_json(RECORDS, indent=1)[:-9], "line 22 is not valid JSON.*on line 24"),
    "broken.json": (b'[\n{"text": "a"},\n{"text": b}]', "line 3 is not valid JSON"),
    "bytes.json": (b'[\n"a",\n"caf\xe9"]', "line 3 is not valid utf-8"),
    "utf-16.json": ('["some text"]'.encode("utf-16"), "--encoding"),
    "numbers.json": (b'["a", 5]', "line 1 is of type int"),
    "field.json": (as_json(PAIRS), "has no field 'text'.*'translation'"),
    "record.jsonl": (as_json({"text": {"af": "a"}}), "fields of its own: 'af'.*text\\.\\*"),
    "no-header.tsv": (NUMBERED, "has no field 'text'.*give its number from 1"),
    "field.xlsx": (workbook([["id", "body"], [1, "text"]]), "row 1.*no field 'text'.*'body'"),
    "text.xlsx": (PLAIN, "not what its name says"),
    "other.xlsx": (zipped({"a.txt": PLAIN}), "not what its name says"),
    "cut.zip": (zipped(LONG)[:-30], "cut short"),
    "flipped.zip": (zipped(LONG)[:99] + b"????" + zipped(LONG)[103:], "damaged|not valid"),
    "bytes.zip": (zipped({"a/b.txt": b"a\n\xff"}), "/a/b.txt, line 2 is not valid utf-8"),
    "code.zip": (zipped({"a.py": PLAIN}), "--documents files"),
    "cut.tar": (tarred(LONG)[:3000], "cut short"),
    "cut-between.tar": (tarred(LONG)[:1024], "cut short"),
    "header.tar": (tarred(LONG)[:1024] + b"?" + tarred(LONG)[1025:], "damaged"),
    "checksum.tar.gz": (tarred(LONG, "gz")[:-8] + bytes(8), "damaged"),
    "nested.zip": (zipped({"a.zip": zipped(LONG)}), "archive within an archive"),
    "no-comma.json": (b'["a" "b"]', "Expecting a comma"),
    "two-commas.json": (b'["a",,"b"]', "not valid JSON"),
    "last-comma.json": (b'["a",]', "not valid JSON"),
    "more.json": (b'["a"] x', "not valid JSON"),
    "rows.json": (as_json(ROWS), "number of its column"),
    "rows.jsonl": (as_json_lines([["a", "b"]] * 2), "number of its column"),
    "chat.jsonl": (as_json({"text": [{"value": "a"}]}), "fields of its own"),
    "formula.xlsx": (workbook([["text"], ["=UPPER(B1)"]]), "row 2 has a formula"),
    "second.xlsx": (workbook([HEADER, *ROWS], [["id", "lang", "body"], *ROWS]), "no field.*hide"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name):
    content, message = FAULTS[name]
    with pytest.raises(InputError, match=f"{name}.*({message})"):
        read(tmp_path / name, content)


def test_a_row_of_another_width_is_refused_without_a_header(tmp_path):
    with pytest.raises(InputError, match="line 3 has 3 cells, and the table has 2"):
        read(tmp_path / "a.csv", b"1,a\n2,b\n3,c, d\n", text_field="2")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.zip", zipped({"a.txt": b"x" * 10**6}), {}),
        ("a.tgz", tarred({"a.txt": b"x\n" * 10**5}, "gz"), {"documents": "files"}),
        ("a.json", as_json(["x" * 10**6]), {}),
        ("a.xlsx", workbook([["text"], ["x" * 2000]]), {}),
    ],
    ids=range(4),
)
def test_limits_count_what_is_unpacked(tmp_path, monkeypatch, name, content, options):
    for module in (plain_text, records):
        monkeypatch.setattr(module, "MAX_DOCUMENT_BYTES", 1000)
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", len(content))
    with pytest.raises(InputError, match=f"{name}.*the limit for"):
        read(tmp_path / name, content, **options)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_paragraphs_and_files_keep_their_newlines_and_indentation(tmp_path, ending):
    content = "\ufeff\nif a:\n    b\n \n\n\tc\n".replace("\n", ending).encode()
    assert read(tmp_path / "a.txt", content, documents="paragraphs") == ["if a:\n    b", "\tc"]
    assert read(tmp_path / "a.txt", documents="files") == ["if a:\n    b\n \n\n\tc"]
    assert read(tmp_path / "a.py", content) == ["if a:\n    b\n \n\n\tc"]


def test_what_pandas_writes_by_default_is_read(tmp_path):
    pandas = pytest.importorskip("pandas")
    texts = [*TEXTS, "== A heading ==", "Two\nlines", '"Quoted"']
    frame = pandas.DataFrame({"type": "text", "text": texts})
    frame.to_json(tmp_path / "a.json")
    frame.to_json(tmp_path / "index.json", orient="index")
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "a.tsv", sep="\t")
    frame.to_feather(tmp_path / "a.feather")
    assert [read(path) for path in tmp_path.iterdir()] == [texts] * 6


def test_what_datasets_saves_to_disk_is_read_by_split(tmp_path):
    datasets = pytest.importorskip("datasets")
    train, test = (datasets.Dataset.from_dict({"text": own}) for own in (TEXTS, ["other"]))
    train.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.DatasetDict(train=train, test=test).save_to_disk(tmp_path / "both")
    assert read(tmp_path / "one") == read(tmp_path / "both") == TEXTS
    assert read(Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "both"))) == TEXTS
    assert read(tmp_path / "both", split="test") == ["other"]
    with pytest.raises(InputError, match="has the splits test, train"):
        read(tmp_path / "both", split="dev")


def test_zstd_with_the_longest_window_is_read(tmp_path):
    # RFC 8878: the magic number, a frame header whose window is 2^31 bytes, and one raw block.
    frame = bytes.fromhex("28b52ffd00a8") + (len(PLAIN) * 8 + 1).to_bytes(3, "little") + PLAIN
    assert read(tmp_path / "a.zst", frame) == TEXTS


def test_a_formula_gives_its_saved_result(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook([["text"], ["=UPPER(B1)"]]))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    cell = b'<c r="A2" t="str"><f>UPPER(B1)</f><v>EEN</v></c>'
    parts = {name: re.sub(b'<c r="A2".*?</c>', cell, part) for name, part in parts.items()}
    assert read(tmp_path / "a.xlsx", zipped(parts)) == ["EEN"]


def test_a_parquet_file_of_books_is_read_a_few_rows_at_a_time(tmp_path):
    books = [f"{number} {'word ' * 100_000}" for number in range(100)]
    (tmp_path / "a.parquet").write_bytes(parquet(books))
    tracemalloc.start()
    first = read(tmp_path / "a.parquet", budget=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (first, peak < 10**7) == (books[:1], True)


CONLLU = "# sent_id = 1\n# text = Ek lees\n1\tEk\tek\tPRON\t_\t_\t2\tnsubj\t_\t_\n"


@pytest.mark.parametrize(
    ("suffix", "text", "cause", "fix"),
    [
        (".txt", NUMBERED.decode(), "numbered lines", "--text-field 2"),
        (".conllu", CONLLU, "CoNLL-U", "# text = "),
        ("", '<doc id="1" url="u" title="t">\nEk lees\n</doc>\n', "WikiExtractor", "grep"),
        (".txt", "id\ttext\n1\tEk lees\n", "a table", ".tsv"),
        (".txt", '"row id","text"\n"1","Ek lees"\n', "a table", ".csv"),
        (".txt", json.dumps(TEXTS, indent=2), "JSON", ".json"),
        (".txt", as_json_lines(ROWS).decode(), "JSON", ".jsonl"),
        (".txt", json_lines(TEXTS).decode(), "JSON", ".jsonl"),
        (".txt", json.dumps(RECORDS, indent=2), "JSON", ".json"),
        (".xml", '<?xml version="1.0"?>\n<a>Ek lees</a>\n', "XML", "Extract"),
        (".srt", "1\n00:00:01,000 --> 00:00:02,000\nEk lees\n", "subtitles", "Extract"),
    ],
)
def test_markup_is_refused_with_the_cause_and_the_fix(tmp_path, suffix, text, cause, fix):
    content = gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(InputError, match=f"a{suffix}.gz is not plain text.*{cause}.*{fix}"):
        read(tmp_path / f"a{suffix}.gz", content)


@pytest.mark.parametrize("start", ["{Braces} and {more}", "[1] A note", "1\tA list", "<3", "Text"])
def test_text_that_only_begins_like_markup_is_read(tmp_path, start):
    assert read(tmp_path / "a.txt", f"{start}\n".encode() + PLAIN) == [start, *TEXTS]


def test_the_options_in_the_error_on_leipzig_give_the_sentences(tmp_path):
    for path, content in LEIPZIG.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content.replace(b"NA", b'"Open, he said'))
    assert read(tmp_path, text_field="2") == [*TEXTS[:-1], '"Open, he said']


@needs_posix_shell
@pytest.mark.parametrize(
    "form",
    [CONLLU.replace("Ek lees", "{}") + "\n", '<doc id="1" url="u" title="t">\n{}\n</doc>\n'],
    ids=["CoNLL-U", "WikiExtractor"],
)
def test_the_command_in_the_error_gives_the_plain_text(tmp_path, form):
    for name, texts in (("a", TEXTS[:3]), ("b", TEXTS[3:])):
        (tmp_path / name).write_bytes("".join(map(form.format, texts)).encode())
    with pytest.raises(InputError) as refusal:
        read(tmp_path / "*")
    command = str(refusal.value).partition("FILES: ")[2].replace("FILES", "a b")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert read(tmp_path / "*.txt") == TEXTS
