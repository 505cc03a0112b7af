import hashlib
import json
import math
import subprocess
import sys
from uuid import uuid4

import pytest
from huggingface_hub import scan_cache_dir
from tokenizers import Tokenizer, models

import montok
from support import ENGLISH, lines_of, model_of, needs_symlinks, snapshot, stock_bpe
from support.hub_server import READER, STRANGER, dropping, failing, garbling, run_cli, serving

NAME = "bpe_eng_latn_350_1kb_unscaled"
OTHER = "bpe_ben_beng_300_3kb_unscaled"
PATH = f"bpe_unscaled_tokenizers/{NAME}.json"
MANIFEST = "manifests/eng_latn.json"
LARGE = {".gitattributes": b"*_tokenizers/** filter=lfs\n"}

# Upstream's own paths, each with a vocabulary that tells it from the others.
UPSTREAM = {
    "bpe_optimal_vocab_tokenizers/bpe_ell_grek_13832_300mb_unscaled.json": {},
    "bpe_scaled_tokenizers/bpe_pes_arab_49152_300mb_scaled.json": {"scaling": "scaled"},
    "bpe_unscaled_tokenizers/bpe_afr_latn_114688_300mb_unscaled.json": {},
    "superbpe_tokenizers/superbpe_afr_latn_114688_300mb_unscaled_0_8/tokenizer.json": {
        "transition": 0.8
    },
    "unigram_unscaled_tokenizers/unigram_heb_hebr_8192_300mb_unscaled.json": {},
}


@pytest.fixture(scope="module")
def hub():
    with serving() as hub:
        hub.page_size = 3
        files = {path: marked(path) for path in UPSTREAM}
        strays = {"README.md": b"MonTok", "superbpe_tokenizers/other/merges.txt": b"a b"}
        hub.create("catherinearnett/montok", {".gitattributes": b"bpe_* filter=lfs"})
        hub.repo("catherinearnett/montok").commit(files | strays)
        yield hub


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hf")


@pytest.fixture(scope="module")
def client(hub, home):
    with hub.client(home) as client:
        yield client


@pytest.fixture(scope="module")
def offline(hub, home):
    with hub.client(home, HF_HUB_OFFLINE="1") as client:
        yield client


@pytest.fixture
def repo(hub, built_suite):
    """The name of a new copy of the suite."""
    name = f"org/{uuid4().hex}"
    hub.create(name, LARGE).commit({p: c for p, c in snapshot(built_suite).items() if c})
    hub.faults.clear()
    hub.requests.clear()
    return name


def marked(word):
    return Tokenizer(models.WordLevel({word: 0}, word)).to_str().encode()


def replacing(remote, content):
    """A commit that gives `NAME` other bytes."""
    manifest = json.loads(remote.files()[MANIFEST])
    file = {"path": PATH, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    manifest["tokenizers"][1]["files"] = [file]
    return remote.commit({PATH: content, MANIFEST: json.dumps(manifest).encode()})


def test_a_suite_on_the_hub_answers_as_its_folder_does(client, repo, built_suite, tmp_path):
    loaded = client(montok.load, "bpe", "eng_latn", 350, repo=repo)
    assert loaded.to_str() == Tokenizer.from_file(str(built_suite / PATH)).to_str()
    derived = client(montok.load, "bpe", "eng_latn", 333, derive=True, repo=f"hf://datasets/{repo}")
    assert model_of(derived) == model_of(stock_bpe(lines_of(ENGLISH), 333))
    assert client(montok.available, repo=repo) == montok.available(repo=built_suite)

    listed = client(run_cli, "list", "--repo", repo, "--revision", "main", "--json")[1]
    assert json.loads(listed) == list(map(json.loads, lines_of(built_suite / "index.jsonl")))
    assert client(run_cli, "fetch", NAME, "--repo", repo, "--out", tmp_path)[0] == 0
    assert (tmp_path / "tokenizer.json").read_bytes() == (built_suite / PATH).read_bytes()


def test_locate_gives_a_sound_file_in_the_cache(client, offline, repo, home, built_suite):
    path = client(montok.locate, NAME, repo=repo)
    path.write_bytes(b"damaged")
    assert client(montok.locate, NAME, repo=repo) == path == offline(montok.locate, NAME, repo=repo)
    assert path.is_relative_to(home) and path.read_bytes() == (built_suite / PATH).read_bytes()
    upstream = client(montok.locate, "bpe", "afr_latn", 114688, repo="catherinearnett/montok")
    assert upstream.read_bytes() == marked(f"bpe_unscaled_tokenizers/{upstream.name}")


def test_manifest_and_file_come_from_one_commit(hub, client, repo):
    def and_move_the_branch(answer):
        reply = answer()
        replacing(hub.repo(repo), marked("new"))
        return reply

    hub.inject(f"GET .*{MANIFEST}", and_move_the_branch)
    assert client(montok.load, NAME, repo=repo).get_vocab_size() == 350
    assert client(montok.load, NAME, repo=repo).get_vocab() == {"new": 0}


@pytest.mark.parametrize("path", [PATH, pytest.param(MANIFEST, marks=needs_symlinks)])
def test_a_damaged_cache_is_repaired(client, offline, repo, home, path):
    client(montok.load, NAME, repo=repo)
    cache = home / "hub" / f"datasets--{repo.replace('/', '--')}"
    (file,) = cache.glob(f"snapshots/*/{path}")
    file.write_bytes(file.read_bytes().replace(b"a", b"b"))
    with pytest.raises(montok.OfflineError, match="no intact copy"):
        offline(montok.load, NAME, repo=repo)
    for load in (client, offline):
        assert model_of(load(montok.load, NAME, repo=repo)) == model_of(
            stock_bpe(lines_of(ENGLISH), 350)
        )


def test_a_download_that_is_damaged_on_the_way_is_fetched_again(hub, client, repo):
    hub.inject("GET /storage", garbling)
    assert client(montok.load, NAME, repo=repo).get_vocab_size() == 350


@pytest.mark.parametrize(("content", "message"), [(b"{}", "not have the hash"), (None, "missing")])
def test_a_file_that_is_not_what_its_manifest_says_is_refused(hub, client, repo, content, message):
    hub.repo(repo).commit({PATH: content})
    with pytest.raises(montok.ValidationError, match=message):
        client(montok.load, NAME, repo=repo)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"path": "', b'"path": "../../', "does not stay inside the suite"),
        (b'"format": 1', b'"format": 2', "Upgrade montok"),
        (b"eng_latn", b"enm_latn", "describes 'enm_latn'"),
    ],
)
def test_a_manifest_is_not_trusted(hub, client, repo, old, new, message):
    hub.repo(repo).commit({MANIFEST: hub.repo(repo).files()[MANIFEST].replace(old, new)})
    with pytest.raises(montok.InputError, match=message):
        client(montok.load, NAME, repo=repo)


def test_what_was_loaded_loads_offline_after_the_branch_has_moved(hub, client, offline, repo):
    remote = hub.repo(repo)
    first = remote.tags["v1"] = remote.resolve()
    for revision in (None, "v1"):
        client(montok.load, NAME, repo=repo, revision=revision)
    replacing(remote, marked("new"))
    client(montok.load, OTHER, repo=repo)
    client(montok.available, repo=repo)

    def sizes():
        revisions = (None, "v1", first)
        return [
            offline(montok.load, NAME, repo=repo, revision=r).get_vocab_size() for r in revisions
        ]

    assert sizes() == [350, 350, 350]
    assert offline(montok.load, OTHER, repo=repo).get_vocab_size() == 300
    assert len(offline(montok.available, repo=repo)) == 4
    client(montok.load, NAME, repo=repo)
    assert sizes() == [1, 350, 350]


@pytest.mark.parametrize("fault", [dropping, failing(503), failing(429), "hang"])
def test_the_cache_answers_when_the_hub_does_not(hub, client, repo, tmp_path, fault):
    client(montok.load, NAME, repo=repo)
    hub.inject("", hub.hang if fault == "hang" else fault, times=math.inf)
    command = "fetch", NAME, "--repo", repo, "--out", tmp_path
    assert client(run_cli, *command, MONTOK_HUB_TIMEOUT="0.3")[0] == 0


def test_a_load_that_the_cache_cannot_answer_outlasts_a_hiccup(hub, client, repo):
    client(montok.load, OTHER, repo=repo)
    hub.inject("/resolve/main/", failing(502), times=2)
    assert client(montok.load, NAME, repo=repo).get_vocab_size() == 350


def test_a_cached_load_by_commit_makes_no_request_and_needs_no_extra(hub, client, repo, home):
    commit = hub.repo(repo).resolve()
    client(montok.load, NAME, repo=repo, revision=commit)
    hub.requests.clear()
    program = f"""
import sys, montok
montok.load({NAME!r}, repo={repo!r}, revision={commit!r})
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", program], env=hub.environment(home))
    assert hub.requests == []
    slow = {b"huggingface_hub.hf_api", b"huggingface_hub.file_download", b"numpy"}
    assert not slow & set(modules.split())


def test_a_cached_load_by_branch_makes_one_request(hub, client, repo):
    client(montok.load, "bpe", "eng_latn", 350, repo=repo)
    hub.requests.clear()
    client(montok.load, "bpe", "eng_latn", 350, repo=repo)
    assert len(hub.requests) == 1


def test_a_suite_loads_from_a_mirror_without_a_listing(hub, client, offline, repo):
    hub.inject("/api/", failing(404), times=math.inf)
    for process in (client, offline):
        assert process(montok.load, "bpe_eng_latn_350", repo=repo).get_vocab_size() == 350


def test_a_mirror_without_a_listing_is_not_taken_for_a_missing_repo(hub, client, repo):
    hub.inject("/api/", failing(404), times=math.inf)
    with pytest.raises(montok.NotFoundError, match=f"has no bpe_eng_latn_340.*Nearest: {NAME}"):
        client(montok.load, "bpe_eng_latn_340", repo=repo)
    with pytest.raises(montok.NotFoundError, match="nothing in zul_latn"):
        client(montok.load, "bpe_zul_latn_340", repo=repo)
    with pytest.raises(montok.NotFoundError, match="serves no listings"):
        client(montok.available, repo=repo)


def test_offline_a_revision_never_gets_another_revisions_tokenizer(hub, client, offline, repo):
    remote = hub.repo(repo)
    remote.tags["v1"] = remote.resolve()
    replacing(remote, marked("new"))
    client(montok.load, NAME, repo=repo, revision="v1")
    client(montok.load, OTHER, repo=repo)
    with pytest.raises(montok.OfflineError):
        offline(montok.load, NAME, repo=repo)


def test_the_clients_own_tools_accept_the_cache(client, repo, home):
    client(montok.load, NAME, repo=repo)
    scan = scan_cache_dir(home / "hub")
    assert repo in {cached.repo_id for cached in scan.repos}
    assert scan.warnings == []


def test_not_found_no_access_and_offline_are_told_apart(hub, client, offline, repo):
    with pytest.raises(montok.NotFoundError, match=f"has no bpe_eng_latn_340.*Nearest: {NAME}"):
        client(montok.load, "bpe", "eng_latn", 340, repo=repo)
    with pytest.raises(montok.NotFoundError, match="no branch, tag or commit v9"):
        client(montok.load, NAME, repo=repo, revision="v9")
    with pytest.raises(montok.OfflineError, match=r"offline.*HF_HUB_OFFLINE is set"):
        offline(montok.load, NAME, repo=repo)
    hub.repo(repo).gated = True
    with pytest.raises(montok.AccessError, match="it is gated"):
        client(montok.load, NAME, repo=repo)


@pytest.mark.parametrize(
    ("token", "status", "message"),
    [
        (None, 2, "No access to org/"),
        ("hf_expired_secret", 2, "hf auth login"),
        (STRANGER, 2, "The Hub has no dataset org/"),
        (READER, 0, NAME),
    ],
)
def test_a_private_repo_takes_a_token(hub, client, repo, token, status, message):
    hub.repo(repo).private = True
    code, output = client(run_cli, "list", "--repo", repo, HF_TOKEN=token)
    assert (code, message in output, "secret" in output) == (status, True, False)


@pytest.mark.parametrize(
    "command",
    [
        ["validate", "./org/typo"],
        ["card", "org/typo"],
        ["publish", "org/typo", "--repo", "org/name"],
        ["list", "--repo", "./org/typo"],
        ["list", "--repo", "org/name", "--revision", "../main"],
        ["list", "--repo", "hf://datasets/name"],
    ],
)
def test_a_mistake_does_not_become_a_request(hub, client, repo, command):
    assert (client(run_cli, *command)[0], hub.requests) == (2, [])


@pytest.mark.parametrize(("path", "options"), UPSTREAM.items())
def test_upstream_is_the_default_and_loads_by_its_names(client, offline, path, options):
    type, *lang, vocab = path.split("/")[1].split("_")[:4]
    for load in (client, offline):
        tokenizer = load(montok.load, type, "_".join(lang), int(vocab), **options)
        assert tokenizer.to_str().encode() == marked(path)


def test_the_only_superbpe_of_a_repo_without_manifests_needs_no_transition(client, offline):
    for process in (client, offline):
        tokenizer = process(montok.load, "superbpe", "afr_latn", 114688)
        assert tokenizer.to_str().encode() == marked(list(UPSTREAM)[3])


def test_a_repo_without_manifests_is_listed_by_its_paths(client):
    names = [path.split("/")[1].removesuffix(".json") for path in UPSTREAM]
    assert sorted(map(str, client(montok.available))) == sorted(names)
    (row,) = json.loads(client(run_cli, "list", "--lang", "heb_hebr", "--json")[1])
    assert (row["path"], "corpus_bytes" in row) == (list(UPSTREAM)[-1], False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab": 9000}, r"unscaled\. Nearest: bpe_afr_latn_114688"),
        ({"vocab": 9000, "derive": True}, "no size can be cut"),
        ({"target_tokens": 56000}, "Give a vocabulary size"),
    ],
)
def test_a_repo_without_manifests_says_what_it_cannot_do(client, options, message):
    with pytest.raises(montok.MontokError, match=message):
        client(montok.load, "bpe", "afr_latn", **options)


@pytest.mark.parametrize("attributes", [{}, LARGE])
@needs_symlinks
def test_files_without_a_manifest_are_checked_against_the_listing(hub, client, attributes):
    name = f"org/{uuid4().hex}"
    hub.create(name, attributes).commit({PATH: marked("only")})
    hub.inject(f"GET .*/{name}/(resolve|[0-9a-f]{{64}})", garbling)
    assert client(montok.load, "bpe", "eng_latn", 350, repo=name).get_vocab() == {"only": 0}
