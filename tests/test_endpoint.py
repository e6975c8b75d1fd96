"""A victim behind a real server on loopback."""

import threading

import pytest
from filter_server import FilterServer
from helpers import jobs_run
from scipy.special import softmax

import bench
from bench.errors import BenchError
from bench.victims.endpoint import TOKEN_VARIABLE, Endpoint, HttpSettings

TOKEN = "s3cret-t0ken"
FIELDS = ["attack", "example_id", "outcome", "adversarial", "safe_edits"]


@pytest.fixture
def serve(tiny_checkpoint):
    model, servers = bench.Classifier.from_checkpoint(tiny_checkpoint, 512, "cpu").freeze(), []

    def serve(only_top=False, **options):
        def answer(texts):
            rows = softmax(model.logits([(each,) for each in texts]).astype(float), 1).tolist()
            ranked = (sorted(zip(row, ("negative", "positive"), strict=True), reverse=True) for row in rows)
            lists = [[{"label": label, "score": score} for score, label in row] for row in ranked]
            return [each[0] for each in lists] if only_top else lists

        servers.append(FilterServer(answer, **options))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


def client(server, **settings):
    return Endpoint(server.url, HttpSettings(**{"rate": 1000} | settings)).open(None, "cpu", 0)


@pytest.mark.parametrize("nested", [False, True])
def test_a_troubled_server_gives_the_checkpoints_outcomes(
    attack, serve, nested, tmp_path, monkeypatch, capsys
):
    def trouble(server):
        if len(server.log) == 60:
            threading.Thread(target=server.restart, args=(0.5,)).start()
        return (429, {}, {"Retry-After": "0"}) if len(server.log) % 7 == 3 else None

    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    server = serve(only_top=not nested, cap=13, nested=nested, intercept=trouble)
    changes = attack.settings | {"http.rate": 2000, "http.concurrency": 3, "grid.precision": "float32"}
    options = {"attacks": ["textfooler", "auto-typo"], "examples": 6, "settings": changes}
    attack([0, 1], **options, out=tmp_path / "local")
    capsys.readouterr()
    attack([0, 1], server.url, **options | {"workers": 2})
    assert bench.export(tmp_path / "run")[FIELDS].equals(bench.export(tmp_path / "local")[FIELDS])
    said, statuses = capsys.readouterr().err, [status for _, status in server.log]
    assert 0.3 < int(said.split(" will get about ")[1].split()[0].replace(",", "")) / server.texts < 3
    assert len(statuses) > 100 and {200, 413, 429} <= set(statuses) and server.most_in_flight <= 3
    assert server.tokens == {f"Bearer {TOKEN}"} and TOKEN not in said
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_run_stops_when_its_server_is_lost_and_then_resumes(attack, serve, tmp_path, capsys):
    def fail(server):
        return (503, {}, {}) if len(list(tmp_path.glob("run/records/*"))) == 3 else None

    server = serve(intercept=fail)
    changes = attack.settings | {"http.rate": 2000, "http.retries": 1, "grid.shard_size": 2}
    with pytest.raises(BenchError, match="does not answer.*run the command again"):
        attack([0, 1], server.url, examples=8, settings=changes)
    server.intercept = lambda _: None
    assert attack([0, 1], server.url, examples=8, settings=changes)["errors"][0] == 0
    assert jobs_run(capsys) == 5 - 3


def test_a_server_that_changes_only_for_disguises_is_attacked_afresh(attack, serve, capsys):
    server, counts = serve(), []
    answer, options = (
        server.answer,
        {"examples": 2, "attacks": ["auto-typo"], "settings": attack.settings | {"http.rate": 2000}},
    )
    for changes, gate in (False, None), (False, None), (False, 0), (True, None):
        if changes:
            server.answer = lambda texts: answer([each if each.isascii() else "" for each in texts])
        attack([0, 1], server.url, fail_under=gate, **options)
        counts.append(jobs_run(capsys))
    assert counts == [2, 0, 2, 2]


def test_every_thread_honours_retry_after_and_the_rate(serve):
    server = serve(
        intercept=lambda server: (429, {}, {"Retry-After": "0.9"}) if len(server.log) == 2 else None
    )
    assert len(client(server, batch_size=1, rate=10)(["good"] * 6)) == 6
    times = [at for at, _ in server.log]
    assert times[-1] - times[2] >= 1 and times[-1] - times[0] >= 1 + 4 / 10


def test_one_long_text_does_not_shrink_later_batches(serve):
    server = serve()
    respond = server.respond
    server.respond = lambda inputs: (413, {}, {}) if max(map(len, inputs)) > 50 else respond(inputs)
    ask = client(server)
    with pytest.raises(BenchError, match="413"):
        ask(["good"] * 7 + ["long " * 20])
    before = len(server.log)
    assert len(ask(["good"] * 32)) == 32 and len(server.log) == before + 1


def test_no_redirect_is_followed(serve):
    other = serve()
    with pytest.raises(BenchError, match="307: it redirects"):
        client(serve(intercept=lambda _: (307, {}, {"Location": other.url})))(["good"])
    assert not other.log


def test_a_slow_server_times_out(serve):
    with pytest.raises(BenchError, match="timed out"):
        client(serve(intercept=lambda _: threading.Event().wait(1) or (200, [], {})), timeout=0.1, retries=0)(
            ["good"]
        )


@pytest.mark.parametrize(
    ("status", "content", "message"),
    [
        (401, {}, f"set {TOKEN_VARIABLE}"),
        (400, {"error": f"bad {TOKEN}"}, r"bad \[token\]"),
        (200, {}, "a JSON list"),
    ],
)
def test_a_refusal_is_explained_without_the_token(serve, monkeypatch, status, content, message):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with pytest.raises(BenchError, match=message):
        client(serve(intercept=lambda _: (status, content, {})))(["good"])


@pytest.mark.parametrize("url", [f"http://me:{TOKEN}@127.0.0.1:1/", f"http://127.0.0.1:1/?key={TOKEN}"])
def test_a_secret_in_the_url_is_refused(attack, url):
    with pytest.raises(BenchError, match=TOKEN_VARIABLE) as refusal:
        attack([0, 1], url)
    assert TOKEN not in str(refusal.value)


def test_a_token_is_never_sent_unencrypted(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with pytest.raises(BenchError, match="unencrypted"):  # opening it sends nothing
        Endpoint("http://filter.invalid/", HttpSettings()).open(None, "cpu", 0)
