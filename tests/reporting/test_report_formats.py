import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report_runs import report, row, write_run

from bench.errors import BenchError
from bench.metrics.ranking import make_boards
from bench.printing import printable
from bench.render.content import Section, Table
from bench.render.data_files import export_records, records_frame
from bench.render.escape import for_latex, for_markdown, for_markdown_line
from bench.render.examples import mark_edits
from bench.render.latex import render_latex
from bench.render.terminal import print_examples, print_leaderboard
from bench.reporting.results import load_results

SCRIPT = "<script>document.title='ran'</script>"
NAMES = [SCRIPT, "a|b", "100%", "_x_ $^$", "=1+1", "007"]
quick = settings(max_examples=200, derandomize=True, deadline=None)
markdown_parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append((self.tags[-1][0] if self.tags else None, text))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    sweeps = [{"series": "_s$^$", "setting": "../a$^$", "value": name} for name in NAMES]
    rows = [row(s["value"], {"=a|b": "SSFF"}, dataset="../<i>d", sweep=s) for s in sweeps]
    report(folder, rows, texts=(f"{SCRIPT} good \ud800", f"{SCRIPT} fine \ud800"))
    return folder


def test_names_stay_text_in_markdown(awkward):
    page = Page(markdown_parser.render((awkward / "leaderboard.md").read_text(encoding="utf-8")))
    assert {("td", name) for name in NAMES} <= set(page.texts)
    assert not {"script", "em", "i"} & {tag for tag, _ in page.tags}
    pictures = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert sorted(awkward / source for source in pictures) == sorted((awkward / "figures").iterdir())


@quick
@given(st.text("ab1 _*`~[]()<>&#!|\\-+=.:\n", min_size=1).filter(str.strip))
def test_any_text_survives_markdown(text):
    page = Page(markdown_parser.render(for_markdown_line(text)).strip())
    assert page.tags == [("p", {})] and page.texts == [("p", printable(text).strip())]


def test_ordinary_names_stay_readable_in_markdown():
    assert for_markdown("ag_news bert-attack rank=3 5%") == "ag_news bert-attack rank=3 5%"


def test_a_long_latex_table_is_split_and_keeps_every_row():
    table = Table("Long", ["Row"], [[f"row{at}"] for at in range(80)], notes=["A note."])
    floats = render_latex([Section("", [table])], {}).split(r"\begin{table*}")[1:]
    assert [re.findall(r"row\d+", each) for each in floats] == [
        [f"row{at}" for at in range(*span)] for span in ((0, 35), (35, 70), (70, 80))
    ]
    assert ["A note." in each for each in floats] == [False, False, True]


def test_names_stay_text_in_latex(awkward):
    latex = (awkward / "leaderboard.tex").read_text(encoding="utf-8")
    for escaped in (
        r"\textless{}script\textgreater{}",
        r"a\textbar{}b",
        r"100\%",
        r"\_x\_ \$\textasciicircum{}\$",
    ):
        assert f"& {escaped}" in latex
    assert for_latex(r"[\input{x} --a & 1–2") == r"{[}\textbackslash{}input\{x\} -{}-a \& 1--2"


def test_names_stay_text_in_csv_and_exact_in_json(awkward):
    with (awkward / "leaderboard.csv").open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert [entry["defense"] for entry in rows] == [name.replace("=1", "'=1") for name in NAMES]
    assert (rows[0]["'=a|b_accuracy"], rows[0]["rank"]) == ("50.0", "1")
    text = (awkward / "leaderboard.json").read_text()
    assert [entry["defense"] for entry in json.loads(text, parse_constant=pytest.fail)["rows"]] == NAMES


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(awkward, tmp_path):
    alone = shutil.copy(awkward / "report.html", tmp_path / "report.html")
    command = [shutil.which("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", alone.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode())
    expected = {("title", "Leaderboard: cpu"), ("del", "good"), ("ins", "fine"), ("p", f"{SCRIPT} ")}
    assert expected | {("td", name) for name in NAMES} <= set(page.texts)
    assert not {"script", "link", "i"} & {tag for tag, _ in page.tags}
    assert [attributes["src"][:15] for tag, attributes in page.tags if tag == "img"] == [
        "data:image/png;"
    ] * 3


@pytest.mark.usefixtures("no_figures")
def test_the_page_bounds_its_examples(tmp_path):
    report(tmp_path, [row("finetune", "F" * 48 + "S" * 30)])
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.count("<ins>") == 5 and "at most 5" in html


def test_a_report_of_nothing_is_written_and_drops_only_its_own_old_figures(awkward, tmp_path):
    shutil.copytree(awkward / "figures", tmp_path / "figures")
    (tmp_path / "figures" / "sweep-mine.png").write_bytes(b"someone else's")
    rows = [row("finetune", "", dataset=name) for name in ("sst2", "imdb")]
    frame, markdown = report(
        tmp_path, rows, dataset={"examples": 5}, failure="no memory", published_tables=[1]
    )
    assert frame["unranked"].tolist() == ["incomplete"] * 2 and "no memory" in markdown
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["sweep-mine.png"]
    assert report(tmp_path, [])[0].empty


def test_accuracy_falls_with_the_budget_from_clean_to_attacked(tmp_path):
    board = make_boards(load_results([write_run(tmp_path, [row("finetune", "WSSF")])]))[0]
    curve = board.scores["finetune"].attacks["textfooler"].accuracy_within(np.array([1, 9, 10, 99]))
    assert curve.tolist() == [75, 75, 25, 25]


@quick
@given(st.text("ab .\n", max_size=40), st.text("ab .\n", max_size=40))
def test_marked_spans_spell_their_texts(original, adversarial):
    before, after = mark_edits(original, adversarial)
    assert ["".join(span.text for span in spans) for spans in (before, after)] == [original, adversarial]
    assert any(span.edited for span in before + after) == (original != adversarial)


def test_the_terminal_shows_markup_and_escape_codes_as_text(tmp_path, capsys):
    texts = (["why ?", "\x1b[2J [/red] :smile: good"], ["why ?", "\x1b[2J [/red] :smile: fine"])
    results = load_results([write_run(tmp_path, [row("[bold]x\x1b[0m", {"a": "SSSE", "b": "SFFF"})], texts)])
    print_leaderboard(results)
    print_examples(results, 3)
    output = capsys.readouterr().out
    assert "\x1b" not in output and r"[bold]x\x1b[0m (errors)" in output
    assert output.count(r"+ \x1b[2J [/red] :smile: [[fine]]") == 3 and output.count("b against") == 1


def test_a_narrow_terminal_loses_no_figure(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("bench.render.terminal.MAX_WIDTH", 60)
    print_leaderboard(
        load_results([write_run(tmp_path, [row("finetune", {f"attack-{n}": "SFFF" for n in range(6)})])])
    )
    lines = [line for line in capsys.readouterr().out.splitlines() if " finetune " in line]
    assert max(map(len, lines)) <= 60 and " ".join(lines).split().count("75.0") == 7


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@x", "\tx", "\rx"])
def test_export_is_exact_in_jsonl_and_inert_in_csv(tmp_path, text):
    write_run(tmp_path, [row("finetune", "CF")], texts=(text, ["é", text]), meaning=True)
    lines, table = io.StringIO(), io.StringIO(newline="")
    export_records(tmp_path, lines, "jsonl")
    export_records(tmp_path, table, "csv")
    records = [json.loads(line) for line in lines.getvalue().splitlines()]
    assert [(record["original"], record["contradicts"]) for record in records] == [(text, True), (text, None)]
    table.seek(0)
    first = next(csv.DictReader(table))
    assert first["original"] == "'" + text and json.loads(first["adversarial"]) == ["é", text]
    assert set(first) == set(records[0]) == set(records_frame(tmp_path).columns)


def test_export_refuses_an_unknown_format(tmp_path):
    with pytest.raises(BenchError, match="did you mean 'jsonl'"):
        export_records(tmp_path, io.StringIO(), "json")


def test_loading_and_exporting_import_nothing_slow():
    code = "import sys, bench.reporting.results, bench.render.data_files; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "scipy", "pandas", "torch"} & set(modules.split())
