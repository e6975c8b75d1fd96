"""Lists of values, and choosing among them on dev."""

import pytest

import bench
from bench.errors import BenchError
from bench.grid.overrides import parse_assignments
from bench.request import Request


def grid_with(*assignments, **options):
    return Request.for_grid("cpu", {"settings": parse_assignments(assignments), **options}).grid


@pytest.mark.parametrize(
    ("assignments", "names"),
    [
        (["subspace.rank=[1,4]"], ["subspace rank=1", "subspace rank=4"]),
        (['subspace.base=["pgd","none"]'], ["subspace base=pgd", "subspace base=none"]),
        (["training.epochs=[1,3]"], ["subspace epochs=1", "subspace epochs=3"]),
        (
            ["subspace.rank=[1,4]", "training.epochs=[1,3]"],
            [f"subspace rank={rank} epochs={epochs}" for rank in (1, 4) for epochs in (1, 3)],
        ),
    ],
)
def test_a_list_gives_a_row_for_each_value(assignments, names):
    rows = grid_with(*assignments, defenses=["subspace"]).all_rows
    assert [row.name for row in rows] == names
    for row in rows:
        used = vars(row.training) | row.defense.settings()
        assert all(
            f"{key}={used[key]}" == part for part in row.name.split()[1:] for key in [part.split("=")[0]]
        )
        assert row.defense.steps == 3  # the grid's own


def test_a_setting_that_is_a_list_is_swept_by_a_list_of_lists():
    for value, expected in ('["typo"]', [["typo"]]), ('[["typo"],["synonym"]]', [["typo"], ["synonym"]]):
        rows = grid_with(f"trades.threats={value}", defenses=["trades"]).all_rows
        assert [list(row.defense.threats) for row in rows] == expected


def test_a_list_for_an_attack_gives_a_column_for_each_value():
    attacks = grid_with("textfooler.neighbours=[2,8]", attacks=["textfooler"]).attacks
    assert {name: each.neighbours for name, each in attacks.items()} == {
        "textfooler neighbours=2": 2,
        "textfooler neighbours=8": 8,
    }


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["subspace.rank=[1,0]"], "rank: input should be greater than or equal to 1, not 0"),
        (["subspace.rank=[]"], "rank: input should be a valid integer"),
        (["subspace.rank=[2,2]"], "more than once"),
        ([f"subspace.{key}={list(range(1, 16))}" for key in ("rank", "steps")], "1 to 200 values"),
    ],
)
def test_a_bad_sweep_is_refused(assignments, message):
    with pytest.raises(BenchError, match=message):
        grid_with(*assignments)


def test_only_the_value_that_is_best_on_dev_meets_the_test_split(run_tiny, tmp_path, capsys):
    rates = [1e-9, 3e-3, 1e-8]
    rows = [
        {
            "name": "mine",
            "plugin": "finetune",
            "training": {"learning_rate": rates, "head_learning_rate": "none"},
        }
    ]
    run = run_tiny(settings={"grid.defenses": ["finetune", *rows]}, choose_on_dev=True, attacks=["auto-typo"])
    assert (
        "stage, epoch" not in capsys.readouterr().err.partition("did best on dev")[2]
    )  # nothing trains again
    dev = bench.report(tmp_path / "run" / "dev").set_index("defense")
    tried = [f"mine learning_rate={rate}" for rate in rates]
    fair = dev.loc[tried][lambda each: each["clean"] >= dev["clean"]["finetune"] - 5]
    (_, mine) = run.results.rows
    assert (mine.defense, mine.chosen_from) == ("mine", tried)
    assert f"mine learning_rate={mine.training['learning_rate']}" == fair["typo_ranked"].idxmax() == tried[1]
    tested, chosen_on = (set(bench.export(tmp_path / "run" / part)["original"]) for part in ("", "dev"))
    assert not tested & chosen_on
    assert "mine did best on dev of" in (tmp_path / "run" / "leaderboard.md").read_text()


def test_choosing_needs_a_sweep(run_tiny):
    with pytest.raises(BenchError, match="needs a sweep"):
        run_tiny(choose_on_dev=True)
