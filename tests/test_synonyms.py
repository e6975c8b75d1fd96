import gzip
import hashlib
import io
import json
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import nltk
import numpy as np
import pytest

from bench.errors import BenchError
from bench.resources import counter_fitted, downloads, nltk_data, word_vectors
from bench.resources.builtin.synonyms import load_synonyms, prepare_synonyms
from bench.resources.finder import Finder

VECTORS = b"good 1 0\nfine 3 1\ndecent 1 1\nbad -1 0\n"
TABLE = {"good": ["fine", "decent"], "fine": ["good", "decent"], "decent": ["fine", "good"], "bad": []}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


ARCHIVE = zipped(
    {
        "__MACOSX/": b"",
        "__MACOSX/._counter-fitted-vectors.txt": b"\x00\x05\x16\x07",
        ".DS_Store": b"\x00",
        "counter-fitted-vectors.txt": VECTORS,
    }
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def prepare_file(tmp_path):
    def prepare(name, content):
        (tmp_path / name).write_bytes(content)
        return prepare_synonyms(str(tmp_path / name))

    return prepare


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.downloads += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.length))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        server.status, server.body, server.length, server.downloads = 200, ARCHIVE, len(ARCHIVE), 0
        blob_id = hashlib.sha1(b"blob %d\0" % len(ARCHIVE) + ARCHIVE).hexdigest()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(counter_fitted, "URL", f"http://127.0.0.1:{server.server_port}/vectors.txt.zip")
        monkeypatch.setattr(counter_fitted, "BLOB_ID", blob_id)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_table_matches_brute_force(prepare_file, monkeypatch):
    monkeypatch.setattr(word_vectors, "BLOCK_COSINES", 7 * 240)
    vectors = {f"w{index}": row for index, row in enumerate(np.random.default_rng(0).normal(size=(240, 4)))}
    text = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in vectors.items())
    expected = {}
    for word, row in vectors.items():
        cosines = {
            other: row @ other_row / np.sqrt((row @ row) * (other_row @ other_row))
            for other, other_row in vectors.items()
            if other != word
        }
        ranked = sorted(cosines, key=cosines.get, reverse=True)
        expected[word] = [other for other in ranked[:50] if cosines[other] >= 0.5]
    lengths = [len(neighbours) for neighbours in expected.values()]
    assert min(lengths) < max(lengths) == 50, "both limits must come into play"
    assert load_synonyms(prepare_file("vectors.txt", text.encode())[0]) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", VECTORS),
        ("header.vec", b"4 2\n" + VECTORS),
        ("windows.txt", b"\xef\xbb\xbf" + VECTORS.replace(b"\n", b" \r\n\r\n")),
        ("cased.txt", VECTORS.replace(b"good", b"Good") + b"GOOD 1 0.1\n"),
        ("vectors.txt.gz", gzip.compress(VECTORS)),
        ("vectors.zip", ARCHIVE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_of_vectors_gives_the_same_table(prepare_file, name, content):
    path, description = prepare_file(name, content)
    assert load_synonyms(path) == TABLE
    assert description == f"{name} (top 50 neighbours with cosine >= 0.5)"


def test_zero_vector_has_no_neighbours(prepare_file):
    assert load_synonyms(prepare_file("v.txt", VECTORS + b"<pad> 0 0\n")[0]) == {**TABLE, "<pad>": []}


def test_tables_are_cached_by_content(prepare_file, home):
    first, _ = prepare_file("v.txt", VECTORS)
    inode = first.stat().st_ino
    assert files_under(home) == [first]
    assert prepare_file("renamed.txt", VECTORS)[0] == first
    assert first.stat().st_ino == inode
    assert load_synonyms(prepare_file("v.txt", VECTORS + b"poor -2 0\n")[0])["bad"] == ["poor"]


@pytest.mark.parametrize(("name", "pack"), [("n.json", bytes), ("n.json.gz", gzip.compress)])
def test_neighbour_table_is_used_in_place(prepare_file, tmp_path, name, pack):
    content = json.dumps({"Good": ["fine"], "good": ["decent", "fine"], "BAD": []}).encode()
    path, description = prepare_file(name, pack(content))
    assert (path, description) == (tmp_path / name, f"{name} (up to 2 neighbours)")
    assert load_synonyms(path) == {"good": ["fine", "decent"], "bad": []}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"", "holds no word vectors"),
        ("v.txt", b"good\nfine\n", "line 1: 'good' has no numbers"),
        ("v.txt", b"good 1 0\n\nfine 1\n", "line 3: expected 2 numbers, found 1"),
        ("v.txt", b"good 1 0\nfine 1 x\n", "line 2: expected a word and then numbers"),
        ("v.txt", b"good 1 0\nfine 1 nan\n", "line 2: a number is not finite"),
        ("v.txt", b"good 1 0\ncaf\xe9 1 1\n", "line 2: not UTF-8"),
        ("v.txt", b"9 2\n" + VECTORS, "declares 9 words, but it holds 4"),
        ("v.txt", b"good 1 0\nbad -1 0\n", "no word has a neighbour"),
        ("v.txt.gz", gzip.compress(VECTORS)[:-12], "cannot read"),
        ("v.txt.gz", VECTORS, "Not a gzipped file"),
        ("v.zip", VECTORS, "not a zip file"),
        ("v.zip", zipped({"a.txt": VECTORS, "b.txt": VECTORS}), "holds 2 files"),
        ("n.json", b'{\n"good": [fine]}', "line 2: not valid JSON"),
        ("n.json", b'{"caf\xe9": []}', "not UTF-8"),
        ("n.json", b'["good"]', "not a neighbour table"),
        ("n.json", b'{"good": "fine"}', "neighbours of 'good'"),
        ("n.json", b'{"good": [["fine", 0.9]]}', "neighbours of 'good'"),
        ("n.json", b"{}", "no word has a neighbour"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_is_named_with_its_cause(prepare_file, home, name, content, message):
    with pytest.raises(BenchError, match=message) as raised:
        prepare_file(name, content)
    assert name in str(raised.value)
    assert not files_under(home)


def test_missing_file(tmp_path):
    with pytest.raises(BenchError, match="no synonym file .*absent.txt"):
        prepare_synonyms(str(tmp_path / "absent.txt"))
    with pytest.raises(BenchError, match="cannot read .*absent.json"):
        load_synonyms(tmp_path / "absent.json")


def test_blob_id_is_the_one_git_gives(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert counter_fitted.git_blob_id(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_counter_fitted_is_downloaded_once(server):
    path, description = prepare_synonyms("counter-fitted")
    assert load_synonyms(path) == TABLE
    assert description == "counter-fitted vectors (top 50 neighbours with cosine >= 0.5)"
    assert prepare_synonyms("counter-fitted") == (path, description)
    path.unlink()
    assert load_synonyms(prepare_synonyms("counter-fitted")[0]) == TABLE
    assert server.downloads == 1


def test_the_short_lists_are_downloaded_once_and_checked(server, monkeypatch):
    server.body = json.dumps(TABLE).encode()
    server.length = len(server.body)
    monkeypatch.setattr(counter_fitted, "LISTS_URL", f"http://127.0.0.1:{server.server_port}/lists.json")
    with pytest.raises(BenchError, match="does not match its checksum"):
        prepare_synonyms("counter-fitted-8")
    monkeypatch.setattr(counter_fitted, "LISTS_SHA256", hashlib.sha256(server.body).hexdigest())
    assert [load_synonyms(prepare_synonyms("counter-fitted-8")[0]) for _ in range(2)] == [TABLE] * 2
    assert server.downloads == 2


def test_damaged_download_is_replaced(server):
    counter_fitted.fetch_vectors().write_bytes(ARCHIVE[:50])
    assert counter_fitted.fetch_vectors().read_bytes() == ARCHIVE


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(404, ARCHIVE, "HTTP 404"), (200, ARCHIVE[::-1], "checksum"), (200, ARCHIVE[:50], "cannot download")],
    ids=["missing", "altered", "cut short"],
)
def test_failed_download_is_one_line_and_leaves_nothing(server, home, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(BenchError, match=f"{cause}.*--synonyms FILE") as raised:
        prepare_synonyms("counter-fitted")
    assert "\n" not in str(raised.value)
    assert not files_under(home)


def test_silent_server_times_out(server, home, monkeypatch):
    server.shutdown()
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(BenchError, match="Timeout.*--synonyms FILE"):
        prepare_synonyms("counter-fitted")
    assert not files_under(home)


def test_nltks_data_is_fetched_under_any_umask_and_through_a_proxy(server, home, monkeypatch):
    server.body = zipped({"stopwords/english": "a\nthe\n"})
    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setattr(nltk, "download", None)
    # The proxy is the test's own server, and nothing listens at the address behind it.
    monkeypatch.setattr(nltk_data, "URL", "http://127.0.0.1:9/packages")
    monkeypatch.setitem(nltk_data.SHA256, "stop_words", hashlib.sha256(server.body).hexdigest())
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    server.length, usual = len(server.body), os.umask(0o002)
    try:
        found = [nltk_data.find_nltk_data("stop_words", Finder(home)) for _ in range(2)]
        with pytest.raises(BenchError, match="checksum.*set NLTK_DATA"):
            nltk_data.find_nltk_data("tagger", Finder(home))
    finally:
        os.umask(usual)
    assert found[0] == found[1] and found[0].path.read_text() == "a\nthe\n" and server.downloads == 2
