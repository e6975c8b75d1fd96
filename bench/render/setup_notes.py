"""The set-up behind the numbers, in sentences."""

import json
from typing import Any

from ..metrics.ranking import Board
from ..records.loaded import Results
from ..records.manifest import DatasetFacts, Named, Settings


def protocol_name(results: Results) -> str:
    return f"{results.protocol.name} v{results.protocol.version}"


def conditions(results: Results) -> list[str]:
    """What goes beneath each main table."""
    resources = "; ".join(f"{kind}: {_named(facts)}" for kind, facts in results.resources.items())
    return [
        f"Protocol {protocol_name(results)}: {_listed(results.protocol.rules)}.",
        f"Resources: {resources or 'none'}.",
    ]


def attack_notes(results: Results, board: Board) -> list[str]:
    return [f"{name}: {note}" for name in board.attacks for note in results.attacks[name].notes]


def dataset_notes(results: Results, board: Board) -> list[str]:
    facts = board.facts
    parts = [f"{facts.examples:,} examples of the {results.split} split{_revision(facts)}"]
    if facts.model:
        parts.append(f"base model {_named(facts.model)}")
    if facts.train_rows:
        parts.append(f"{facts.train_rows:,} training rows")
    if facts.max_length:
        parts.append(f"at most {facts.max_length:,} tokens")
    if facts.editable and results.protocol.rules.get("one_field"):
        parts.append(f"edits to the field {facts.editable}")
    return [f"Data: {', '.join(parts)}.", *facts.notes]


def training_notes(board: Board) -> list[str]:
    """Rows that share a set-up share a line."""
    names_by_setup: dict[tuple[str, str], list[str]] = {}
    for name, score in board.scores.items():
        for kind, facts in ("Training", score.rows[0].training), ("Settings", score.rows[0].settings):
            if facts:
                names_by_setup.setdefault((kind, _listed(facts)), []).append(name)
    groups = sorted(names_by_setup.items(), key=lambda group: group[0][0] != "Training")
    return [f"{kind} of {', '.join(names)}: {setup}." for (kind, setup), names in groups]


def run_notes(results: Results) -> list[str]:
    settings = {name: _listed(facts.settings) or "no settings" for name, facts in results.attacks.items()}
    attacks = [f"Attack {name}: {listed}." for name, listed in settings.items()]
    runs = [
        f"Grid {run.grid} ran on {run.hardware}. Precision: {_listed(vars(run.precision))}. "
        f"Command: {run.command}"
        for run in results.runs
    ]
    return attacks + runs


def _named(facts: Named) -> str:
    return facts.name + _revision(facts)


def _revision(facts: Named | DatasetFacts) -> str:
    return f" at revision {facts.revision[:10]}" if facts.revision else ""


def _listed(facts: Settings) -> str:
    return ", ".join(f"{key}={_shown(value)}" for key, value in facts.items())


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
