"""A stored result must come from the very code and stage that it is stored under."""

import os
import sys

import pytest
from helpers import bench_command, jobs_run, stop_after_each_snapshot, write

import bench

STAGES = """
from bench import Defense, register_defense

def contrary(examples):
    return [each._replace(label=1 - each.label) for each in examples]

@register_defense("student")
class Student(Defense):
    def train(self, training):
        training.fit(training.new_model(), contrary(training.examples))
        return training.fit(training.new_model())

@register_defense("teacher-last")
class TeacherLast(Defense):
    def train(self, training):
        model = training.fit(training.new_model())
        training.fit(training.new_model(), contrary(training.examples))
        return model

@register_defense("twice")
class Twice(Defense):
    first: bool = True

    def train(self, training):
        if self.first:
            training.fit_stage("warm", training.new_model(), lambda m, b: (-self.loss(m, b)).backward())
        return training.fit_stage("warm", training.new_model(), self.step)
"""
PLUGIN = """
from bench import Defense, register_defense
{}

@register_defense("helped")
class Helped(Defense):
    def rewrite(self, text):
        {}
        return text[: helper.KEPT]
"""


def weights(run):
    return {row.defense: row.weights for row in run.results.rows}


@pytest.mark.parametrize("score_epochs", [False, True])
def test_a_second_fit_owes_nothing_to_the_first(run_tiny, tmp_path, score_epochs):
    found = weights(
        run_tiny(
            plugins=[write(tmp_path / "stages.py", STAGES)],
            defenses=["finetune", "student", "teacher-last"],
            examples=1,
            settings={"training.score_epochs": score_epochs, "training.epochs": 2, "training.rows": 64},
        )
    )
    for row in ["{} epoch=1", "{} epoch=2"] if score_epochs else ["{}"]:
        assert (
            found[row.format("student")] == found[row.format("teacher-last")] == found[row.format("finetune")]
        )


def test_a_stage_owes_nothing_to_an_earlier_one_of_its_name(run_tiny, tmp_path):
    rows = {"grid.defenses": [{"plugin": "twice", "sweep": {"first": [True, False]}}], "training.rows": 64}
    run = run_tiny(plugins=[write(tmp_path / "stages.py", STAGES)], examples=1, settings=rows)
    assert not run.problems and len(set(weights(run).values())) == 1


def test_two_fits_resume_to_the_same_weights(run_tiny, tmp_path, monkeypatch):
    changes = {"training.score_epochs": True, "training.epochs": 3, "training.rows": 32}
    expected = weights(run_tiny(examples=1, settings=changes))
    plugins = [write(tmp_path / "stages.py", STAGES)]
    stop_after_each_snapshot(monkeypatch)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            run_tiny(plugins=plugins, defenses=["student"], examples=1, settings=changes)
    found = weights(run_tiny(plugins=plugins, defenses=["student"], examples=1, settings=changes))
    assert list(found.values()) == list(expected.values())


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A folder on Python's path, away from the plugin's."""
    (tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "library")
    yield tmp_path / "library"
    for name in ("helper", "tools", "tools.helper", "tools.inner", "helped"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("file", "at_top", "inside"),
    [
        ("helper.py", "import helper", ""),
        ("helper.py", "", "import helper"),
        ("helper.py", "import importlib; helper = importlib.import_module('helper')", ""),
        ("tools/helper.py", "from tools import helper", ""),
        ("tools/__init__.py", "import tools.inner; import sys; helper = sys.modules['tools']", ""),
    ],
)
def test_an_edited_helper_is_run_afresh(run_tiny, library, tmp_path, capsys, file, at_top, inside):
    plugins = [write(tmp_path / "helped.py", PLUGIN.format(at_top, inside))]
    found = []
    write(library / "tools" / "inner.py", "")
    for kept, jobs in ("999", 3), ("999  # a comment", 0), ("  1", 3):
        write(library / file, f"KEPT = {kept}")
        table = run_tiny(plugins=plugins, defenses=["helped"], examples=20, seeds=[len(file + at_top)]).table
        found.append(table["clean"][0])
        assert jobs_run(capsys) == jobs
    assert found[0] == found[1] > found[2] + 10


@pytest.mark.parametrize("edited", ["helper.py", "helped.py"])
def test_code_that_was_edited_after_its_import_is_refused(run_tiny, library, edited):
    write(library / "helper.py", "KEPT = 999")
    write(library / "helped.py", PLUGIN.format("import helper", ""))
    __import__("helped")
    write(library / edited, (library / edited).read_text() + "\nMORE = 1")
    with pytest.raises(bench.BenchError, match=f"{edited} was edited after Python loaded it"):
        run_tiny(defenses=["helped"])


def test_a_helper_that_was_edited_before_the_plugin_was_imported_is_refused(run_tiny, library):
    write(library / "helper.py", "KEPT = 1")
    __import__("helper")
    write(library / "helper.py", "KEPT = 999")
    write(library / "helped.py", PLUGIN.format("import helper", ""))
    __import__("helped")
    with pytest.raises(bench.BenchError, match="helper.py was edited after Python loaded it"):
        run_tiny(defenses=["helped"])


def test_a_helper_that_was_not_edited_stays_loaded(run_tiny, library, tmp_path):
    os.utime(write(library / "helper.py", "KEPT = 998"), (0, 0))
    helper = __import__("helper")
    run_tiny(plugins=[write(tmp_path / "helped.py", PLUGIN.format("import helper", ""))], defenses=["helped"])
    assert sys.modules["helper"] is helper


def test_a_worker_that_imports_other_code_stores_nothing(tiny_grid, library, tmp_path):
    helper = write(library / "helper.py", "KEPT = 999")
    # The driver calls this as it plans: after it has checked the files, and before a worker starts.
    edit = f"    def training_attack(self): open({str(helper)!r}, 'w').write('KEPT = 1')"
    write(tmp_path / "helped.py", PLUGIN.format("import helper", "") + edit)
    arguments = ["--grid", tiny_grid, "--plugin", "helped.py", "--defenses", "helped", "--workers", 1]
    _, err = bench_command("run", *arguments, cwd=tmp_path, PYTHONPATH=library, expect=2)
    assert "a worker loaded another helper.py" in err and not list(tmp_path.glob("runs/*/records/*"))


def test_rows_whose_code_differs_do_not_merge(run_tiny, library, tmp_path):
    write(library / "helper.py", "KEPT = 999")
    for out, inside in ("first", ""), ("second", "text = text.lower()"):
        plugins = [write(tmp_path / "helped.py", PLUGIN.format("import helper", inside))]
        run_tiny(tmp_path / out, plugins=plugins, defenses=["helped"])
    with pytest.raises(bench.BenchError, match="the code of 'helped'"):
        bench.report(tmp_path / "first" / "summary.json", tmp_path / "second")
