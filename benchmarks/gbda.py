"""GBDA: our batched optimisation beside a plain loop over one example at a time."""

import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from bench.engine.shard import attack_examples
from bench.jobs.attacking import AttackJob
from bench.jobs.workspace import Workspace
from bench.request import Request


def plain_losses(
    models: list[Any], ids: Tensor, soft: Tensor, label: int, idf: Tensor, attack: Any
) -> Tensor:
    """The method's formulas on the library's own forward passes. `soft` is [samples, tokens, vocabulary]."""
    victim, lm, encoder = models
    inputs = [{"inputs_embeds": soft @ model.get_input_embeddings().weight} for model in models]
    logits = victim(**inputs[0]).logits
    others = logits[:, [index for index in range(logits.shape[1]) if index != label]].amax(1)
    margin = (logits[:, label] - others + attack.margin).clamp_min(0)
    fluency = -(soft[:, 1:] * lm(**inputs[1]).logits[:, :-1].log_softmax(-1)).sum(-1).mean(1)
    with torch.no_grad():
        reference = F.normalize(encoder(ids[None]).last_hidden_state[0], dim=-1)
    states = F.normalize(encoder(**inputs[2]).last_hidden_state, dim=-1)
    recall = (reference[1:-1] @ states[:, 1:-1].mT).amax(2) @ (idf[ids] / idf[ids].sum())[1:-1]
    return margin + attack.fluency_weight * fluency - attack.similarity_weight * recall


def plain_optimisation(models: list[Any], ids: Tensor, label: int, attack: Any) -> None:
    vocabulary = len(models[0].get_input_embeddings().weight)
    logits = (attack.initial_logit * F.one_hot(ids, vocabulary).float()).requires_grad_()
    optimizer = torch.optim.Adam([logits], attack.learning_rate)
    idf = torch.ones(vocabulary, device=ids.device)
    for _ in range(attack.steps):
        optimizer.zero_grad()
        soft = F.gumbel_softmax(logits.expand(attack.soft_samples, -1, -1))
        plain_losses(models, ids, soft, label, idf, attack).mean().backward()
        assert logits.grad is not None
        logits.grad[[0, -1]] = 0
        optimizer.step()


def compare(
    model: str, dataset: str, data_dir: Path | None, examples: int, steps: int, out: Path
) -> list[dict[str, Any]]:
    """Both sides optimise over the whole vocabulary. Only ours also samples and judges."""
    settings = {"gbda.steps": 1, "resources.lm_rows": 20_000, "resources.lm_epochs": 2}
    options = {"attacks": ["gbda"], "examples": examples, "protocol": "literature", "settings": settings}
    options |= {"max_length": 128, "data_dir": data_dir, "out": out, "workers": 0}
    request = Request.for_model(model, dataset, options)
    node = next(node for node in request.run("benchmark").plan.nodes if isinstance(node.job, AttackJob))
    job: Any = node.job
    job.attack.steps = steps
    arena = job.arena(Workspace(), node.upstream)
    lm, encoder, device = arena.resources.lm, arena.resources.encoder, arena.resources.device  # not timed
    start = time.perf_counter()
    records = attack_examples(arena, job.attack, job.shard.examples)
    own = time.perf_counter() - start

    auto = (
        transformers.AutoModelForSequenceClassification,
        transformers.AutoModelForCausalLM,
        transformers.AutoModel,
    )
    folders = job.victim.checkpoint.path, lm.hf.name_or_path, encoder.hf.name_or_path
    models = [
        kind.from_pretrained(folder).to(device).eval().requires_grad_(False)
        for kind, folder in zip(auto, folders, strict=True)
    ]
    attacked = [
        example for example, record in zip(job.shard.examples, records, strict=True) if record.correct
    ]
    start = time.perf_counter()
    for example in attacked:
        plain_optimisation(
            models, arena.victim.model.encode([example.fields]).ids[0], example.label, job.attack
        )
    torch.zeros(1, device=device).item()  # waits for a GPU
    plain = time.perf_counter() - start
    sides = {f"bench ({job.precision.training})": own, "plain loop (float32)": plain}
    return [
        {
            "side": side,
            "examples": len(attacked),
            "seconds each": round(seconds / len(attacked), 2),
            "bench is faster by": round(seconds / own, 1),
        }
        for side, seconds in sides.items()
    ]
