"""The set-up behind the numbers, in sentences."""

import json
from typing import Any

from ..data.catalog import DATASETS
from ..metrics.ranking import Board, grouped
from ..records.loaded import Results
from ..records.manifest import DatasetFacts, Named, Provenance, RunFacts, Settings
from ..records.provenance import provenance

RESOURCE_ROLES = {
    "synonyms": "Synonyms",
    "encoder": "Similarity between texts",
    "gate": "Inference model that must find an edit to keep the meaning",
    "nli": "Inference model of the meaning check",
    "dictionary": "Real words",
    "glyphs": "Look-alike letters",
    "tagger": "Parts of speech",
    "stop_words": "Words that some attacks skip",
    "masked_lm": "Model that proposes words",
}


def protocol_name(results: Results) -> str:
    return f"{results.protocol.name} v{results.protocol.version}"


def dataset_notes(results: Results, boards: list[Board]) -> list[str]:
    """What stands beside the figures."""
    facts, sample = boards[0].facts, f"{boards[0].facts.examples:,} examples {_split(results, boards[0])}"
    model = f" Model: {facts.model.name}" if facts.model else ""
    model += f", trained on {facts.train_rows:,} rows." if facts.train_rows else "." * bool(model)
    synonyms = f" Synonyms: {each.name}." if (each := results.resources.get("synonyms")) else ""
    rows = [score.rows[0] for score in boards[0].scores.values()]
    chosen = [
        f"{row.defense} did best on dev of: {', '.join(row.chosen_from)}." for row in rows if row.chosen_from
    ]
    started = [
        f"{row.defense} starts from the trained model {row.training['start_from']}."
        for row in rows
        if row.training.get("start_from") not in (None, (results.training or {}).get("start_from"))
    ]
    return [
        f"Protocol {protocol_name(results)}, on {sample}.{model}{synonyms}",
        *chosen,
        *started,
        *facts.notes,
    ]


def setup_notes(results: Results, boards: list[Board]) -> list[str]:
    notes = [_rules(results)]
    for name, facts in results.resources.items():
        notes.append(f"{RESOURCE_ROLES.get(name, name.capitalize())}: {_named(facts)}.")
    for board, *_ in grouped(boards, "dataset").values():
        notes += [_data(results, board), *_training(board)]
    searched = {name: facts.settings for name, facts in results.attacks.items() if facts.settings}
    notes += [f"{name} searched with {_listed(settings)}." for name, settings in searched.items()]
    notes += map(_run, results.runs)
    if not all(run.provenance for run in results.runs):
        notes.append(f"This report was written {_made(provenance())}")
    return notes


def _split(results: Results, board: Board) -> str:
    if results.split == "dev":
        return "held out from the training rows, for choosing settings"
    if board.facts.within:
        return f"held out from the {board.facts.within} split"
    known = DATASETS.get(board.dataset)  # for results that did not record it
    name = board.facts.split or (known.test if known and list(known.labels) == board.facts.labels else None)
    return f"of the {name} split" if name else "of the data"


def _rules(results: Results) -> str:
    rules = results.protocol.rules
    follows = (
        "the gap between the top logits" if rules["score"] == "margin" else "the true class's probability"
    )
    limits = {
        "max_changed_share": "changes at most {:.0%} of the words",
        "min_similarity": "keeps a cosine of {:g} with the original",
        "keep_negation": "adds or removes no negation",
        "queries_per_word": "tries at most {} texts for each word",
        "max_queries": "tries at most {:,} texts",
    }
    shared = [text.format(rules[key]) for key, text in limits.items() if rules.get(key)]
    held = f"Each attack {', '.join(shared)}." if shared else "Each attack has only its own limits."
    if rules.get("threat_models"):
        held += " An exact search needs no limit on similarity, and states a budget of its own."
    if "disguise" in results.threats:
        held += " A disguise may change every word."
    return f"Under the protocol {protocol_name(results)}, a search follows {follows}. {held}"


def _data(results: Results, board: Board) -> str:
    facts = board.facts
    parts = [f"{board.dataset}{_revision(facts)} is read up to {facts.max_length:,} tokens"]
    if facts.model:
        parts.append(f"the base model is {_named(facts.model)}")
    if facts.editable and results.protocol.rules.get("one_field"):
        parts.append(f"attacks edit the column “{facts.editable}”")
    return f"{', and '.join(parts)}."


def _training(board: Board) -> list[str]:
    """Rows that share a set-up share a line."""
    names_by_setup: dict[tuple[str, str], list[str]] = {}
    for name, score in board.scores.items():
        for verb, facts in ("trained", score.rows[0].training), ("ran", score.rows[0].settings):
            if listed := _listed(facts):
                names_by_setup.setdefault((verb, listed), []).append(name)
        for stage in score.rows[0].stages or ():
            if listed := _listed(
                {k: v for k, v in stage.settings.items() if v != score.rows[0].training.get(k)}
            ):
                names_by_setup.setdefault((f"ran the stage “{stage.name}”", listed), []).append(name)
    groups = sorted(names_by_setup.items(), key=lambda group: group[0][0] != "trained")
    return [f"On {board.dataset}, {', '.join(names)} {verb} with {setup}." for (verb, setup), names in groups]


def _run(run: RunFacts) -> str:
    made = _made(run.provenance) if run.provenance else "with a version that recorded no date or libraries."
    return (
        f"The grid {run.grid} ran {made} It used {run.hardware}, with {run.precision.training} for "
        f"training and {run.precision.search} for searching. Every verdict is that of float32. "
        f"Command: {run.command}"
    )


def _made(by: Provenance) -> str:
    commit = f"commit {by.commit}" if by.commit else "no commit recorded"
    libraries = ", ".join(f"{name} {version}" for name, version in by.libraries.items())
    return f"on {by.date} with robust-text-bench {by.version} ({commit}), {libraries}."


def _named(facts: Named) -> str:
    return facts.name + _revision(facts)


def _revision(facts: Named | DatasetFacts) -> str:
    return f" (Hub commit {facts.revision[:10]})" if facts.revision else ""


def _listed(facts: Settings) -> str:
    """Those that are set, in words."""
    return ", ".join(
        key.replace("_", " ") + _shown(value) for key, value in facts.items() if value not in (None, "", {})
    )


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return " on" if value else " off"
    return " " + (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
