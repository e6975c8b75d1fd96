"""The description of a run, from which its records are found and reported. See docs/records.md."""

import dataclasses
from pathlib import Path
from typing import Any

from .. import store
from ..assets import Asset
from ..jobs.base import COMPARISON_VERSION, Node
from ..jobs.training import TrainJob
from ..plugins.fingerprint import identity
from ..store import TRANSFER
from .contestants import Contestant
from .plan import DatasetPlan, Plan

_RESOURCES = ("synonyms", "encoder", "tagger", "stop_words", "masked_lm")


def describe_run(plan: Plan, command: str, hardware: str) -> dict[str, Any]:
    grid, inputs = plan.grid, plan.inputs
    resources = {kind: inputs.found[kind].described() for kind in _RESOURCES if kind in inputs.found}
    if grid.file.meaning_check:
        resources["nli"] = inputs.model(grid.resources.nli).described()
    return {
        "grid": grid.name,
        "command": command,
        "hardware": hardware,
        "split": grid.file.split,
        "precision": dataclasses.asdict(plan.precision),
        "baseline": grid.file.baseline,
        "clean_margin": grid.file.clean_margin,
        "published_tables": grid.file.published_tables,
        "protocol": dataclasses.asdict(grid.protocol),
        "resources": resources,
        "datasets": {dataset.spec.name: _dataset(dataset) for dataset in plan.datasets},
        "attacks": _attacks(plan),
        "rows": [
            _row(dataset, contestant) for dataset in plan.datasets for contestant in dataset.contestants
        ],
        "local": {
            "resources": {
                kind: _located(inputs.found[kind])
                for kind in (*_RESOURCES, "tag_map")
                if kind in inputs.found
            },
            "tasks": {dataset.spec.name: _task(dataset) for dataset in plan.datasets},
        },
    }


def _located(asset: Asset) -> dict[str, Any]:
    return dataclasses.asdict(asset) | {"path": str(asset.path)}


def _task(dataset: DatasetPlan) -> dict[str, Any]:
    """What it takes, beside the published facts, to put a victim back together."""
    task = dataset.task
    return {"columns": task.columns, "editable": task.editable, "reference": task.reference}


def _dataset(dataset: DatasetPlan) -> dict[str, Any]:
    grid, inputs, prepared, task = dataset.grid, dataset.inputs, dataset.prepared, dataset.task
    given = next((each.victim.checkpoint for each in dataset.contestants if each.victim.checkpoint), None)
    model = inputs.model(grid.file.model) if dataset.trains else given
    return {
        "labels": task.labels,
        "revision": prepared.data.revision,
        "examples": len(prepared.sample),
        "digest": task.sample_digest(prepared.sample),
        "train_rows": len(prepared.data.train[: grid.training.rows]) if dataset.trains else None,
        "train_digest": inputs.training_data(prepared, grid.training.rows).digest if dataset.trains else None,
        "max_length": task.max_length,
        "editable": task.columns[task.editable],
        "model": model.described() if model else None,
        "synonym_coverage": inputs.synonym_coverage(prepared),
        "notes": [
            *prepared.data.notes,
            *(_language_model(*entry) for entry in dataset.models.language_models.values()),
        ],
    }


def _language_model(resources: dict[str, Asset], node: Node | None) -> str:
    corpus = resources["corpus"].name
    if node is None:
        return f"Language model: {resources['lm'].name}, with word frequencies from {corpus}"
    if node.result is None:
        return f"Language model: to be built from {corpus}"
    own, bigram = (round(node.result.facts[key]) for key in ("perplexity", "bigram_perplexity"))
    return f"Language model: built from {corpus} (held-out perplexity {own}; a bigram model has {bigram})"


def _attacks(plan: Plan) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for name, attack in plan.grid.attacks.items():
        needs, notes = plan.prepared_attacks[name]
        inputs: dict[str, Any] = {kind: asset.digest for kind, asset in plan.inputs.resources(needs).items()}
        if "lm" in needs:
            names = plan.grid.resources
            corpus = names.lm_corpus and store.files_digest(Path(names.lm_corpus).expanduser())
            inputs["lm"] = [
                names.lm and plan.inputs.model(names.lm).digest,
                corpus,
                names.lm_rows,
                names.lm_epochs,
            ]
        if (source := attack.surrogate()) not in (None, "finetune"):
            inputs["surrogate"] = plan.inputs.model(str(source)).digest
        digest = store.digest([COMPARISON_VERSION, identity(attack), inputs])
        described[name] = {
            "plugin": attack.name,
            "settings": attack.settings(),
            "digest": digest,
            "notes": notes,
        }
    if plan.grid.has_transfer:
        digest = store.digest(dataclasses.asdict(plan.grid.training) | {"score_epochs": False})
        notes = ["replays the texts that fooled a separately seeded finetune model"]
        described[TRANSFER] = {"plugin": None, "settings": {}, "digest": digest, "notes": notes}
    return described


def _row(dataset: DatasetPlan, contestant: Contestant) -> dict[str, Any]:
    row, victim = contestant.row, contestant.victim
    trained = contestant.model.result if contestant.model else None
    facts = trained.facts if trained else {}
    audit = contestant.audit.result if contestant.audit else None
    return {
        "dataset": dataset.spec.name,
        "defense": row.name,
        "seed": contestant.seed,
        "plugin": row.defense.name,
        "settings": row.defense.settings(),
        "training": dataclasses.asdict(row.training) if row.is_trained else {},
        "sweep": row.sweep,
        "trained_against": row.defense.training_attack() if facts.get("added_by_attack") != 0 else None,
        "added_by_attack": facts.get("added_by_attack") if row.defense.training_attack() else None,
        "without_gradient": facts.get("without_gradient"),
        "inputs": _inputs(contestant),
        "train_seconds": _seconds(contestant.model) if contestant.model and trained else None,
        "weights": victim.weights(trained) if trained or not row.is_trained else None,
        "victim": {
            "key": trained.key if trained else None,
            "epoch": row.epoch,
            "checkpoint": _located(victim.checkpoint) if victim.checkpoint else None,
            "class_order": victim.class_order,
            "code": identity(row.defense)["code"],
        },
        "audit": audit.facts["audit"] if audit else None,
        "cells": {
            name: _cell(nodes, contestant.meaning.get(name, [])) for name, nodes in contestant.cells.items()
        },
    }


def _inputs(contestant: Contestant) -> str:
    """What defines a row beside its code: the files in its settings, its classes and its training attack."""
    job = contestant.model.job if contestant.model else None
    attack = identity(job.attack) if isinstance(job, TrainJob) and job.attack else None
    return store.digest([identity(contestant.row.defense)["settings"], contestant.victim.class_order, attack])


def _seconds(node: Node) -> float:
    """Training time, with that of the model that it started from."""
    return (node.result.facts["seconds"] if node.result else 0) + sum(map(_seconds, node.needs.values()))


def _cell(nodes: list[Node], meaning: list[Node]) -> dict[str, Any]:
    results = [node.result for node in nodes if node.result]
    failure = next((node.failure for node in nodes if node.failure), "not run yet")
    return {
        "shards": [result.key for result in results],
        "digests": [result.digest for result in results],
        "meaning": [node.result.key for node in meaning if node.result],
        "bypassed": any(result.facts.get("bypassed") for result in results),
        "failure": None if len(results) == len(nodes) else failure,
    }
