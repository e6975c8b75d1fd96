import importlib.util
import re
import sys

import pytest
from helpers import ROOT, bench_command, jobs_run, start_bench, write

import bench
from bench.contract import check_plugin
from bench.errors import BenchError
from bench.plugins.defense import DEFENSES
from bench.plugins.scaffold import write_plugin


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(("kind", "promises"), [("defense", 2), ("attack", 6)])
def test_a_new_plugin_passes_its_check(tmp_path, kind, promises):
    path = write_plugin(kind, "my-idea", tmp_path)
    assert len(list(check_plugin("my-idea", [path]))) == promises
    with pytest.raises(BenchError, match="already"):
        write_plugin(kind, "my-idea", tmp_path)


@pytest.mark.parametrize("page", ["adding-a-defense.md", "adding-an-attack.md"])
def test_the_plugins_in_the_docs_pass_their_check(tmp_path, page):
    plugins = [
        (match[1], code)
        for code in code_blocks(page)
        if (match := re.search(r'@register_(?:attack|defense)\("(.+)"\)', code))
    ]
    assert plugins
    for name, code in plugins:
        if "TextAttackRecipe" not in code:
            assert list(check_plugin(name, [write(tmp_path / f"{name}.py", code)]))


def test_outside_plugins_reach_a_leaderboard_through_ray(tiny_grid, tmp_path):
    """One is a file and one an installed package, in a folder that has its own `defenses` and `attacks`."""
    smoothing, repair = code_blocks("adding-a-defense.md")[:2]
    assert len(smoothing.splitlines()) <= 20
    write(tmp_path / "smoothing.py", smoothing)
    write(tmp_path / "site" / "repair.py", repair)
    write(tmp_path / "site" / "repair-1.0.dist-info" / "METADATA", "Name: repair\nVersion: 1.0\n")
    write(
        tmp_path / "site" / "repair-1.0.dist-info" / "entry_points.txt", "[bench.plugins]\nrepair = repair\n"
    )
    for package in ("defenses", "attacks"):
        write(tmp_path / package / "__init__.py", "raise RuntimeError('the wrong package')")
    arguments = [
        "--grid",
        tiny_grid,
        "--plugin",
        "smoothing.py",
        "--defenses",
        "finetune,label-smoothing,spelling-repair",
    ]
    bench_command("run", *arguments, cwd=tmp_path, PYTHONPATH=tmp_path / "site")
    leaderboard = (tmp_path / "runs" / "tiny" / "leaderboard.md").read_text()
    assert (
        "label-smoothing" in leaderboard
        and "spelling-repair" in leaderboard
        and "incomplete:" not in leaderboard
    )


def test_editing_a_plugin_reruns_its_cells_and_no_others(run_tiny, tmp_path, capsys):
    path = write_plugin("defense", "edited", tmp_path)
    original = path.read_text()
    run_tiny(plugins=[path], defenses=["finetune", "edited"])
    capsys.readouterr()
    for text, expected in [(original + "# a comment\n", 0), (original.replace("words + ", "words - "), 3)]:
        path.write_text(text)
        run_tiny(plugins=[path], defenses=["finetune", "edited"])
        assert jobs_run(capsys) == expected


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import bench\ndef broken(:\n", r"mine\.py, line 2: SyntaxError"),
        ("import bench\n\nimport absent\n", r"mine\.py, line 3: ModuleNotFoundError"),
        ("import bench\n", "registers nothing"),
        (
            "import bench\n@bench.register_defense('pgd')\nclass A(bench.Defense): ...\n",
            "line 2: .* already taken",
        ),
        ("import bench\n@bench.register_defense('x')\nclass A: ...\n", "subclass of bench.Defense"),
        (
            "import bench\n@bench.register_defense('x')\nclass A(bench.Defense):\n"
            "  def loss(self, m, b):\n    return 1 / 0\n",
            r"mine\.py, line 5: ZeroDivisionError",
        ),
        (
            "import bench\n@bench.register_defense('x')\nclass A(bench.Defense):\n"
            "  def train(self, t):\n    self.shift = 5\n    return t.new_model()\n"
            "  def predict(self, m, texts, rng):\n    return m.logits(texts) + getattr(self, 'shift', 0)\n",
            "reloads to other logits",
        ),
    ],
)
def test_a_broken_plugin_is_named_with_its_line(tmp_path, code, message):
    with pytest.raises(BenchError, match=message):
        list(check_plugin("x", [write(tmp_path / "mine.py", code)]))


def test_a_new_default_needs_no_annotation():
    class Short(DEFENSES.get("freelb")):
        steps = 2
        cost = 1

    assert (Short().steps, Short(steps=3).steps) == (2, 3) and "cost" not in Short().settings()


def test_a_file_that_a_setting_names_or_the_code_imports_is_part_of_the_key(run_tiny, tmp_path, capsys):
    code = f"""
        from pathlib import Path
        import bench

        @bench.register_defense("listed")
        class Listed(bench.Defense):
            words: Path = Path({str(tmp_path / "words.txt")!r})

            def unused(self):
                import sibling
        """
    options = {"plugins": [write(tmp_path / "listed.py", code)], "defenses": ["listed"], "examples": 1}
    for words, sibling, expected in [
        ("a", "x = 1", 3),
        ("a", "x = 1", 0),
        ("b", "x = 1", 3),
        ("b", "x = 2", 3),
    ]:
        write(tmp_path / "words.txt", words)
        write(tmp_path / "sibling.py", sibling)
        run_tiny(**options)
        assert jobs_run(capsys) == expected


def test_every_public_name_exists():
    assert all(getattr(bench, name) for name in bench.__all__)


def test_an_outside_attack_brings_its_own_resource(tiny_grid, tmp_path):
    """It is built once, by a job, for two attacks on two rows, and a later run finds it stored."""
    (code,) = [block for block in code_blocks("adding-an-attack.md") if "@register_resource" in block]
    noted = f"\n        open({str(tmp_path / 'builds')!r}, 'a').write(f'{{os.getpid()}}\\n')"
    write(
        tmp_path / "rhymes.py",
        "import os\n" + code.replace("def build(self, site):", f"def build(self, site):{noted}"),
    )
    arguments = ["--grid", tiny_grid, "--plugin", "rhymes.py", "--defenses", "finetune,pgd", "--workers", 1]
    arguments += [
        "--set",
        'grid.attacks=["rhyme", {name="again", plugin="rhyme"}]',
        "--set",
        "resources.rhymes_letters=2",
    ]
    driver = start_bench("run", *arguments, cwd=tmp_path)
    err = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0, err
    bench_command("run", *arguments, "--out", "second", "--workers", 0, cwd=tmp_path)
    (builder,) = (tmp_path / "builds").read_text().split()
    assert int(builder) != driver.pid
    successes = bench.export(tmp_path / "runs" / "tiny").query("outcome == 'success'")
    for original, adversarial in zip(successes["original"], successes["adversarial"], strict=True):
        assert [word[-2:].lower() for word in bench.words_of(original)] == [
            word[-2:].lower() for word in bench.words_of(adversarial)
        ]
    assert len(successes) and "Rhymes: " in (tmp_path / "runs" / "tiny" / "leaderboard.md").read_text()


def test_without_the_extra_the_message_gives_the_install_command(run_tiny, monkeypatch):
    monkeypatch.delitem(sys.modules, "textattack", raising=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *_: None)
    with pytest.raises(bench.BenchError, match=r"pip install \"\.\[textattack\]\""):
        run_tiny(attacks=["textattack:deepwordbug"])
