"""The arithmetic of the estimates. docs/speed.md compares them with real runs."""

import pytest
import transformers

from bench.execution import estimate
from bench.execution.placement import Placement
from bench.execution.progress import time_left
from bench.jobs.hardware import Hardware
from bench.planning.plan import Plan
from bench.records.shards import Precision
from bench.request import Request
from bench.resources.finder import Finder


@pytest.fixture
def seconds(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "peak_flops", lambda *_: 1e10)
    monkeypatch.setattr(estimate, "usable_cores", lambda: 2)

    def seconds(workers=1, **options):
        grid = Request.for_grid("cpu", options).grid
        plan = Plan(grid, Finder(tmp_path, dry_run=True), Precision())
        return estimate.seconds_for(plan, Placement(workers=workers, threads=1), Hardware("", False, False))

    return seconds


def test_more_work_takes_longer_and_only_real_cores_shorten_it(seconds):
    usual = seconds()
    assert seconds(seeds=[0, 1]) == pytest.approx(2 * usual, rel=0.05)
    assert seconds(workers=2) == pytest.approx(usual / 2, rel=0.01) == seconds(workers=8)
    assert seconds(settings={"auto-synonym.exact_edits": 1}) < usual < seconds(settings={"freelb.steps": 9})


@pytest.mark.parametrize("kind", ["bert", "distilbert", "gpt2"])
def test_the_weights_of_the_layers_are_counted(bases, kind):
    config = transformers.AutoConfig.from_pretrained(bases[kind])
    for name in {"intermediate_size", "hidden_dim"} & vars(config).keys():
        setattr(config, name, 4 * config.hidden_size)
    weights = transformers.AutoModel.from_config(config).named_parameters()
    expected = sum(each.numel() for name, each in weights if each.dim() == 2 and any(map(str.isdigit, name)))
    assert estimate.layer_weights("", config.to_dict()) == expected


def test_unfinished_work_never_has_no_time_left():
    for elapsed in 0, 0.3, 9, 10, 5000:
        for share in 0, 0.01, 0.49, 0.9999:
            assert "0:00:00" not in time_left(elapsed, share)
    assert time_left(60, 0.25) == ", about 0:03:00 left"
