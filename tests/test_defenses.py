import itertools
import math

import numpy as np
import pytest
import torch
import transformers
from bench.defenses._hsic import hsic
from bench.defenses.infobert import Critic, InfoBERT
from bench.defenses.ranmask import RanMASK
from bench.defenses.robustt import Gate, draw_ticket, prunable
from bench.defenses.subspace import Projector, Subspace
from helpers import ARCHITECTURES, write_pairs
from plain_model import LABELS, TEXTS, Plain
from torch.nn import functional as F

import bench
from bench.contract import check_plugin
from bench.plugins.defense import DEFENSES
from bench.training.stages import Training


@pytest.mark.parametrize("bound", [0, 0.15])
@pytest.mark.parametrize("name", ["freelb", "pgd"])
def test_adversarial_gradients_match_a_plain_computation(model, tiny_checkpoint, name, bound):
    plain = Plain(tiny_checkpoint)
    torch.manual_seed(1)
    DEFENSES.get(name)(steps=3, step_size=0.1, init_size=0.2, max_norm=bound).step(
        model, model.encode(TEXTS, LABELS)
    )
    torch.manual_seed(1)
    delta = plain.start(0.2)
    for _ in range(3):
        (plain.forward(delta).loss / 3).backward()
        delta = plain.ascend(delta, delta.grad, 0.1, bound)
    if name == "pgd":
        plain.hf.zero_grad()
        plain.forward(delta).loss.backward()
    plain.assert_same_gradients(model)


def test_infobert_gradients_match_a_plain_computation(model, tiny_checkpoint):
    plain, critic = Plain(tiny_checkpoint), Critic(32, 32)
    model.scaffold["critic"] = critic
    defense = InfoBERT(steps=2, bottleneck_weight=0.05, anchor_weight=0.5)
    torch.manual_seed(1)
    defense.step(model, model.encode(TEXTS, LABELS))
    ours = critic.hidden.weight.grad.clone()
    critic.zero_grad()
    plain.hf.critic = critic
    model.hf.critic = critic

    def information(pairs):
        scores = [[critic.score(critic.hidden(torch.cat([t, z]))) for t, _ in pairs] for _, z in pairs]
        return sum(row[i] - torch.cat(row).exp().mean().log() for i, row in enumerate(scores))[0] / len(pairs)

    torch.manual_seed(1)
    delta = plain.start(0.08)
    for _ in range(2):
        output = plain.forward(delta)
        tokens = output.hidden_states[0][plain.mask.bool()]
        partners = torch.randint(len(tokens), (len(tokens),))
        loss = output.loss + 0.05 * sum(
            (tokens[i] - tokens[j]).square().sum() / 2 for i, j in enumerate(partners)
        ) / len(tokens)
        (gradient,) = torch.autograd.grad(loss, delta, retain_graph=True)
        pairs = []
        for row, n in enumerate(plain.mask.sum(1).tolist()):
            band = gradient[row, :n].norm(dim=1).argsort()[math.ceil(0.5 * n) : math.ceil(0.9 * n)]
            pairs += [
                (output.hidden_states[0][row, at], output.hidden_states[-1][row, 0]) for at in sorted(band)
            ]
        pairs = [pairs[index] for index in torch.randperm(len(pairs))]
        bounds = [information(pairs[at : at + 6]) for at in range(0, len(pairs), 6)]
        ((loss - 0.5 * sum(bounds) / len(bounds)) / 2).backward()
        delta = plain.ascend(delta, gradient, 0.04, 0)
    plain.assert_same_gradients(model)
    torch.testing.assert_close(critic.hidden.weight.grad, ours, atol=1e-5, rtol=1e-3)


def test_infobert_steps_on_a_batch_with_no_anchors(model):
    model.scaffold["critic"] = Critic(32, 32)
    InfoBERT(anchor_low=0.9).step(model, model.encode([("good",)], [1]))
    assert model.head.weight.grad.isfinite().all()


def test_hsic_matches_the_test_vector():
    u, v = (
        torch.tensor(values, dtype=torch.float64)[:, None] for values in ([0, 1, 2, 3, 4], [0, 1, 3, 2, 5])
    )
    assert hsic(u, v, bandwidth=2).item() == pytest.approx(0.0210122885, abs=1e-10)
    assert hsic(u, u, bandwidth=2).item() == pytest.approx(0.1081209974, abs=1e-10)


def brute_force_hsic(first, second):
    def gram(rows):
        distances = torch.cdist(rows, rows).square().detach().numpy()
        return np.exp(-distances / np.median(distances[~np.eye(len(rows), dtype=bool)]))

    k, m = gram(first), gram(second)
    quadruples = itertools.permutations(range(len(k)), 4)
    return np.mean([k[i, j] * (m[i, j] + m[q, r] - 2 * m[i, q]) for i, j, q, r in quadruples])


@pytest.mark.parametrize("reduction", ["relative", "mean", "sum"])
def test_subspace_loss_matches_its_formula(model, reduction):
    defense = Subspace(rank=2, hsic_weight=3, reduction=reduction)
    defense.build(model)
    output = model(model.encode(TEXTS))
    layer, h = model.adapter, output.features
    projected = (h @ layer.down.weight.T + layer.down.bias) @ layer.up.weight.T + layer.bias
    error = (h - projected).square().sum(1).mean().item()
    scale = {"sum": 1, "mean": 32, "relative": np.cov(h.detach().T).trace()}[reduction]
    expected = error / scale + 3 * brute_force_hsic(projected, h - projected)
    assert defense.subspace_loss(output).item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("layers", [1, 2])
def test_projector_starts_as_pca(layers):
    features = torch.randn(50, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9) + 3
    projector = Projector(8, 3, layers, relu=False)
    projector.start_from(features)
    centred = features.numpy() - features.numpy().mean(0)
    top = np.linalg.svd(centred)[2][:3]
    np.testing.assert_allclose(
        projector(features).detach(), features.numpy().mean(0) + centred @ top.T @ top, atol=1e-4
    )


def test_gates_match_the_hard_concrete_distribution():
    gate = Gate(torch.ones(400, 500))
    assert gate.eval()(torch.ones(400, 500)).mean().item() == pytest.approx(0.9)
    gate.scores.data.fill_(-1)
    torch.manual_seed(0)
    drawn = gate.train()(torch.ones(400, 500))
    expected = 1 / (1 + math.exp(1 - 2 / 3 * math.log(11)))
    assert gate.open_share().item() == pytest.approx(expected)
    assert (drawn > 0).float().mean().item() == pytest.approx(expected, abs=0.005)


def test_tickets_are_drawn_globally():
    masks = draw_ticket({"a": torch.tensor([[1.0, 2], [3, 9]]), "b": torch.tensor([[8.0, 7], [0, 6]])}, 0.5)
    assert {name: mask.tolist() for name, mask in masks.items()} == {
        "a": [[0, 0], [0, 1]],
        "b": [[1, 1], [0, 1]],
    }


def test_derived_defenses_reuse_the_finetuned_model(run_tiny, tmp_path):
    run = run_tiny(defenses=["finetune", "robustt", "logit-scaling", "svd-projection"])
    assert sum(node.name.startswith("train demo finetune") for node in run.plan.nodes) == 1
    plain, pruned, scaled, projected = (
        bench.load_defense(tmp_path / "run", row.name) for row in run.plan.grid.all_rows
    )
    weights = torch.cat([layer.weight.flatten() for layer in prunable(pruned.model).values()])
    assert len(prunable(pruned.model)) == 13
    assert (weights == 0).float().mean().item() == pytest.approx(pruned.defense.sparsity, abs=1e-3)
    np.testing.assert_allclose(scaled.logits(TEXTS), 100 * plain.logits(TEXTS), rtol=1e-3, atol=1e-3)
    train = plain.model.features([each.fields for each in run.plan.datasets[0].prepared.data.train]).numpy()
    top = np.linalg.svd(train - train.mean(0))[2][:2]
    features = train.mean(0) + (plain.model.features(TEXTS).numpy() - train.mean(0)) @ top.T @ top
    np.testing.assert_allclose(
        projected.logits(TEXTS), plain.model.head(torch.tensor(features)).detach(), atol=1e-3
    )


def test_augmentation_adds_successes_with_their_true_labels(run_tiny, tmp_path, monkeypatch):
    fitted, fit = [], Training.fit
    monkeypatch.setattr(
        Training, "fit", lambda self, model, rows=None: fitted.append(rows) or fit(self, model, rows)
    )
    run_tiny(defenses=["finetune", "augmentation"], settings={"augmentation.rows": 60})
    originals, added = {each.id: each for each in fitted[-1][:360]}, fitted[-1][360:]
    predicted = (
        bench.load_defense(tmp_path / "run", "finetune").logits([each.fields for each in added]).argmax(1)
    )
    assert added and all(
        originals[each.id].label == each.label != guess for each, guess in zip(added, predicted, strict=True)
    )


def test_ranmask_votes_approach_the_mean_over_all_maskings(model):
    words = ["a", "wonderful", "but", "dull", "film"]
    maskings = [
        (" ".join("[MASK]" if at in hidden else word for at, word in enumerate(words)),)
        for hidden in itertools.combinations(range(5), 2)
    ]
    logits, rng = torch.tensor(model.logits(maskings)), np.random.default_rng(0)
    votes = RanMASK(rate=0.4, copies=3000).predict(model, [(" ".join(words),)], rng)
    assert np.exp(votes[0, 1]) == pytest.approx(logits.argmax(1).float().mean().item(), abs=0.03)
    mean = RanMASK(rate=0.4, copies=3000, ensemble="logits").predict(model, [(" ".join(words),)], rng)
    np.testing.assert_allclose(mean[0], F.normalize(logits).mean(0), atol=0.05)
    assert RanMASK(rate=0.9).masked(model, [("a b c", "d")], rng)[0][0].count("[MASK]") == 1


@pytest.mark.parametrize("name", DEFENSES.built_in_modules())
def test_contract(name):
    assert len(list(check_plugin(name))) == 2


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_trains_and_is_attacked_on_pairs(run_tiny, bases, tmp_path, architecture):
    changes = {
        "grid.datasets": ["demo", write_pairs(tmp_path / "pairs.jsonl")],
        "training.epochs": 1,
        "training.rows": 32,
    }
    defenses = ["pgd", "infobert", "robustt", "subspace"]
    run = run_tiny(
        model=bases[architecture],
        defenses=defenses,
        attacks=["textfooler", "gbda"],
        examples=4,
        settings=changes,
    )
    assert not run.problems
    assert len(bench.export(tmp_path / "run")) == 2 * 4 * 2 * 4


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [("bert", {}), ("roberta", {"layers": 1, "base": "pgd"}), ("distilbert", {"base": "none"}), ("gpt2", {})],
)
def test_a_linear_projector_folds_into_an_ordinary_checkpoint(
    run_tiny, bases, tmp_path, architecture, changes
):
    run_tiny(
        model=bases[architecture],
        defenses=["subspace"],
        settings={f"subspace.{key}": value for key, value in changes.items()},
    )
    trained = bench.load_defense(tmp_path / "run", "subspace")
    trained.save_pretrained(tmp_path / "saved")
    classify = transformers.pipeline(
        "text-classification", str(tmp_path / "saved"), top_k=None, function_to_apply="none"
    )
    for (text, _), logits in zip(TEXTS, trained.logits([text for text, _ in TEXTS]), strict=True):
        found = {each["label"]: each["score"] for each in classify([text])[0]}
        assert [found["negative"], found["positive"]] == pytest.approx(logits, abs=1e-4)


@pytest.mark.parametrize(("name", "message"), [("subspace", "not linear"), ("ranmask", "acts at inference")])
def test_what_cannot_be_folded_is_refused(run_tiny, tmp_path, name, message):
    run_tiny(defenses=[name], examples=2, settings={"subspace.relu": True})
    with pytest.raises(bench.BenchError, match=message):
        bench.load_defense(tmp_path / "run", name).save_pretrained(tmp_path / "saved")
