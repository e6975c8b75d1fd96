"""The defenses that change the loss, against plain computations on the library's model."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from bench.defenses.feature_noise import FeatureNoise
from bench.defenses.flooding import Flooding
from bench.defenses.high_temperature import HighTemperature
from bench.defenses.trades import Trades
from plain_model import LABELS, TEXTS, Plain

import bench
from bench.plugins.defense import DEFENSES
from bench.threat.limits import ThreatLimits
from bench.threat.withheld import is_in

WORDS = {"synonym": ["dull", "great", "awful"], "typo": ["filn", "godo"]}


def variants(text, threat):
    """Synonyms for the first three words, and typos for the next two."""
    indices = range(3) if threat == "synonym" else range(3, 5)
    return bench.Variants(bench.Text(text), dict.fromkeys(indices, WORDS[threat]))


def library_logits(plain, texts):
    return plain.hf(
        **plain.tokenizer(*map(list, zip(*texts, strict=True)), padding=True, return_tensors="pt")
    ).logits


@pytest.mark.parametrize("base", ["none", "freelb"])
def test_trades_gradients_match_a_plain_computation(model, tiny_checkpoint, base):
    defense, plain = Trades(weight=2.5, candidates=5, base=base, steps=2, init_size=0), Plain(tiny_checkpoint)
    random.seed(0)
    defense.consistent_step(SimpleNamespace(variants=variants), model, model.encode(TEXTS, LABELS))
    random.seed(0)
    total = 0
    for text, label in zip(TEXTS, LABELS, strict=True):
        drawn = defense.drawn([variants(text, each) for each in defense.threats])
        for each in drawn:
            words = bench.words_of(each[0])
            assert sum(word in WORDS["synonym"] for word in words[:3]) >= 2 and set(words[3:5]) & set(
                WORDS["typo"]
            )
        p, edited = library_logits(plain, [text])[0].softmax(0), library_logits(plain, drawn).softmax(1)
        q = edited[edited[:, label].argmin()]
        total = total + 2.5 * (p * (p / q).log()).sum() - (base == "none") * p[label].log()
    (total / len(TEXTS)).backward()
    delta = plain.start(0)
    for _ in range(2 * (base == "freelb")):
        (plain.forward(delta).loss / 2).backward()
        delta = plain.ascend(delta, delta.grad, 0.03, 0)
    plain.assert_same_gradients(model)


def test_scoring_in_a_step_sees_the_latest_weights(model):
    for _ in range(2):
        with model.train().scoring():
            found = model.logits(TEXTS)
        assert model.training
        np.testing.assert_allclose(found, model.eval().logits(TEXTS), atol=1e-4)
        model.hf.bert.encoder.layer[0].intermediate.dense.weight.data.mul_(2)


@pytest.mark.parametrize(("level", "sign"), [(0.0, 1), (50.0, -1)])
def test_flooding_ascends_under_its_level(model, tiny_checkpoint, level, sign):
    plain = Plain(tiny_checkpoint)
    loss, expected = (
        Flooding(level=level).loss(model, model.encode(TEXTS, LABELS)),
        plain.forward(plain.start(0)).loss,
    )
    assert loss.item() == pytest.approx(level + sign * (expected.item() - level), rel=1e-4)
    loss.backward()
    (sign * expected).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    plain.assert_same_gradients(model)


def test_high_temperature_gives_the_unit_gradient_of_the_cooled_loss(model, tiny_checkpoint):
    plain, defense, head = Plain(tiny_checkpoint), HighTemperature(temperature=20), model.head
    defense.build(model)
    defense.step(model, model.encode(TEXTS, LABELS))
    (-(library_logits(plain, TEXTS) / 20).softmax(1)[range(6), LABELS].log().mean()).backward()
    norm = torch.cat([each.grad.flatten() for each in plain.hf.parameters()]).norm()
    assert norm < 0.5  # so that clipping alone would differ
    for each in plain.hf.parameters():
        each.grad /= norm
    model.head = head
    plain.assert_same_gradients(model)


def test_freelb_plus_plus_is_thirty_unbounded_steps(model, tiny_checkpoint):
    plain = Plain(tiny_checkpoint)
    torch.manual_seed(1)
    DEFENSES.get("freelb-plus-plus")().step(model, model.encode(TEXTS, LABELS))
    torch.manual_seed(1)
    delta = plain.start(0.05)
    for _ in range(30):
        (plain.forward(delta).loss / 30).backward()
        delta = plain.ascend(delta, delta.grad, 0.03, 0)
    plain.assert_same_gradients(model)


def test_feature_noise_has_the_models_logits_as_its_mean(model):
    draws = FeatureNoise(noise=0.7).predict(model, TEXTS[:1] * 3000, np.random.default_rng(0))
    spread = 0.7 * model.features(TEXTS[:1]).square().mean().sqrt() * model.head.weight.detach().norm(dim=1)
    np.testing.assert_allclose(draws.std(0), spread, rtol=0.05)
    np.testing.assert_allclose(draws.mean(0), model.logits(TEXTS[:1])[0], atol=spread.max() / 15)


def test_the_two_parts_of_a_threat_model_share_no_edit():
    pairs = [(f"word{first}", f"Other{second}") for first in range(40) for second in range(40)]
    withheld = [is_in("synonym:withheld", *pair) for pair in pairs]
    assert withheld == [not is_in("synonym:offered", second.upper(), first) for first, second in pairs]
    assert np.mean(withheld) == pytest.approx(0.25, abs=0.03)


def test_no_training_sees_a_withheld_edit_and_every_row_is_scored_on_them(run_tiny, tmp_path, monkeypatch):
    seen, listing = {}, ThreatLimits._replacements_of

    def noting(self, index):
        found = listing(self, index)
        seen.setdefault(self.part, set()).update(
            (self.text.words[index].lower(), each.lower()) for each in found
        )
        return found

    monkeypatch.setattr(ThreatLimits, "_replacements_of", noting)
    rows = ["finetune", {"plugin": "trades", "rank": 3}, {"plugin": "augmentation", "attack": "auto-typo"}]
    changes = {"grid.defenses": rows, "training.rows": 64, "training.epochs": 2}
    run = run_tiny(attacks=["auto-synonym", "auto-typo"], examples=8, settings=changes)
    for threat in "synonym", "typo":
        assert seen[f"{threat}:withheld"] < seen[threat] and seen[f"{threat}:offered"].isdisjoint(
            seen[f"{threat}:withheld"]
        )
    assert [row.trained_on for row in run.results.rows] == [[], ["synonym", "typo"], ["typo"]]
    table = run.table.set_index("defense")
    assert [name for name, flags in table["flags"].items() if "trained on edits" not in flags] == ["finetune"]
    assert (table["typo:withheld_unbroken_1"] >= table["typo_unbroken_1"]).all()
    assert not bench.verify(tmp_path / "run")["problems"].sum()
    assert bench.load_defense(tmp_path / "run", "trades").model.adapter.down.out_features == 3
