"""The manifest of a plan, as far as its jobs have got."""

from dataclasses import replace
from functools import lru_cache

from .. import store
from ..jobs.base import COMPARISON_VERSION, ModelJob, Node
from ..jobs.training import TrainJob
from ..jobs.victims import VictimSpec
from ..records import manifest
from ..records.provenance import provenance
from ..records.shards import Credit, Stage
from ..registry.fingerprint import identity
from ..resources.bundle import Resources, Supply
from ..text import words_of
from ..threat.withheld import WITHHELD
from .content import content_of
from .contestants import Contestant
from .plan import DatasetPlan, Plan

_SHOWN_FIRST = ["synonyms", "encoder", "tagger", "stop_words", "masked_lm"]


def describe_run(plan: Plan, command: str, hardware: str) -> manifest.Manifest:
    grid = plan.grid
    shared = {key[0]: each.supply.found for key, each in plan.stock.stocked.items() if each.dataset is None}
    shared = {name: shared[name] for name in _SHOWN_FIRST if name in shared} | shared
    files = {part: asset for name, found in shared.items() for part, asset in found.parts(name).items()}
    tasks = {each.spec.name: manifest.StoredTask(**vars(each.task)) for each in plan.datasets}
    return manifest.Manifest(
        **{key: getattr(grid.file, key) for key in ("split", "baseline", "clean_margin", "published_tables")},
        grid=grid.name,
        command=command,
        hardware=hardware,
        precision=plan.precision,
        provenance=provenance(),
        protocol=manifest.ProtocolFacts(**vars(grid.protocol)),
        resources={name: manifest.Named.of(found.file) for name, found in shared.items() if found.file},
        datasets={dataset.spec.name: _dataset(dataset) for dataset in plan.datasets},
        attacks=_attacks(plan),
        threats=_threats(plan),
        training=grid.training.stated(),
        resource_settings=_resource_settings(plan),
        rows=[_row(dataset, contestant) for dataset in plan.datasets for contestant in dataset.contestants],
        local=manifest.Local(resources=files, tasks=tasks, models=_model_keys(plan)),
    )


def _model_keys(plan: Plan) -> list[str]:
    making = (node for node in plan.nodes if isinstance(node.job, ModelJob))
    known = (node for node in making if len(node.upstream) == len(node.needs))
    return [node.result.key if node.result else node.job.key(node.upstream) for node in known]


def _dataset(dataset: DatasetPlan) -> manifest.DatasetFacts:
    plan, prepared, task, rows = dataset.plan, dataset.prepared, dataset.task, dataset.grid.training.rows
    checkpoints = {each.victim.checkpoint for each in dataset.contestants}
    given = checkpoints.pop() if len(checkpoints) == 1 else None
    model = (
        plan.finder.model(plan.grid.training.start_from or plan.grid.file.model) if dataset.trains else given
    )
    notes = list(prepared.data.notes)
    for supply, builder, served in plan.stock.stocked.values():
        if served in (None, dataset.spec.name):
            facts = builder.result.stored.facts if builder and builder.result else None
            notes += filter(None, [supply.resource.describe(supply.found, facts)])
    coverage = None
    if synonyms := plan.stock.stocked.get(("synonyms",)):
        words = [word for each in prepared.sample for word in words_of(each.fields[task.editable].lower())]
        coverage = sum(word in _with_synonyms(synonyms.supply) for word in words) / max(1, len(words))
    return manifest.DatasetFacts(
        labels=list(task.labels),
        examples=len(prepared.sample),
        digest=task.sample_digest(prepared.sample),
        revision=prepared.data.revision,
        split=prepared.data.test_split if plan.grid.file.split == "test" else None,
        within=dataset.spec.within,
        train_rows=len(prepared.data.train[:rows]) if dataset.trains else None,
        train_digest=prepared.training_data(rows).digest if dataset.trains else None,
        max_length=task.max_length,
        editable=task.columns[task.editable],
        model=manifest.Named.of(model) if model else None,
        synonym_coverage=coverage,
        goal=_goal(dataset),
        row_order=plan.grid.file.row_order,
        dev_examples=plan.grid.file.dev_examples,
        content=content_of(dataset),
        notes=notes,
    )


def _goal(dataset: DatasetPlan) -> manifest.GoalFacts | None:
    task, file = dataset.task, dataset.grid.file
    if (label := task.goal_label) is None:
        return None
    name = task.labels[label] if label < len(task.labels) else str(label)  # a class that only a model has
    return manifest.GoalFacts(
        is_evasion=task.evade is not None,
        label=label,
        name=(file.evade or file.target or name) if name.isdigit() else name,
        threshold=file.threshold,
        false_positive_rate=file.false_positive_rate,
    )


def _resource_settings(plan: Plan) -> manifest.Settings:
    supplies = (each.supply for each in plan.stock.stocked.values())
    return {
        f"{supply.resource.name}_{key}".removesuffix("_source"): value
        for supply in supplies
        for key, value in _shared_settings(supply).items()
        if value is not None
    }


@lru_cache(16)
def _shared_settings(supply: Supply) -> manifest.Settings:
    return supply.resource.shared_settings(supply.found)


@lru_cache(1)  # the manifest is written again and again while jobs wait for the scheduler
def _with_synonyms(supply: Supply) -> set[str]:
    return {word for word, neighbours in Resources({"synonyms": supply}).synonyms.items() if neighbours}


def _attacks(plan: Plan) -> dict[str, manifest.AttackFacts]:
    described = {}
    for name, attack in plan.grid.attacks.items():
        needs, notes = plan.prepared_attacks[name]
        source = attack.surrogate()
        other = {"surrogate": plan.finder.model(source).digest} if source and source != "finetune" else {}
        digest, method = (
            store.digest(
                [COMPARISON_VERSION, identity(attack), plan.stock.identify(needs, with_files) | other]
            )
            for with_files in (True, False)
        )
        described[name] = manifest.AttackFacts(
            plugin=attack.name,
            settings=attack.settings(),
            digest=digest,
            method=method,
            notes=notes,
            threat=attack.threat,
            credit=attack.credited(),
        )
    if plan.grid.has_transfer:
        digest = store.digest(plan.grid.training.stated() | {"score_epochs": False})
        notes = ["replays the texts that fooled a separately seeded finetune model"]
        described[manifest.TRANSFER] = manifest.AttackFacts(plugin=None, digest=digest, notes=notes)
    return described


def _threats(plan: Plan) -> dict[str, manifest.ThreatFacts]:
    described = {}
    for attack in plan.grid.attacks.values():
        for name, threat in plan.rules(attack.threat).threats.items():
            credit, description = threat.credited(), threat.describe(plan.grid.protocol)
            if name.endswith(WITHHELD):
                credit = Credit(f"Withheld {(credit.title or threat.name).lower()}")
                description = "Only the quarter of those edits that no defense was given to train on."
            described[name] = manifest.ThreatFacts(
                settings=threat.settings(),
                digest=store.digest(identity(threat)),
                ranked_at=threat.ranked_at,
                description=description,
                credit=credit,
            )
    return described


def _row(dataset: DatasetPlan, contestant: Contestant) -> manifest.StoredRow:
    row, victim, model = contestant.row, contestant.victim, contestant.model
    trained, defense = model.result if model else None, identity(row.defense)
    job = model.job if model and isinstance(model.job, TrainJob) else None
    attack = job.augmenting.attack if job and job.augmenting else None
    added = trained.stored.added_by_attack if trained and attack else None
    inputs = [defense["settings"], victim.class_order, attack and identity(attack)]
    if victim.head is not None:
        inputs.append(victim.head)
    if job and job.choosing:
        inputs.append(job.choosing.identity())
    if job and isinstance(job.base, VictimSpec):
        inputs.append([job.base.weights(None), job.base.class_order])
    return manifest.StoredRow(
        dataset=dataset.spec.name,
        defense=row.name,
        seed=contestant.seed,
        plugin=row.defense.name,
        settings=row.defense.settings(),
        training=row.training.stated() if row.is_trained else {},
        sweep=row.sweep,
        trained_against=row.defense.training_attack() if added != 0 else None,
        chosen_from=row.chosen_from,
        trained_on=dataset.grid.trained_on(row),
        stages=_stages(model) if model and trained else None,
        train_seconds=_seconds(model) if model and trained else None,
        weights=victim.weights(trained) if trained or not row.is_trained else None,
        audit=contestant.audit.result.stored.audit if contestant.audit and contestant.audit.result else None,
        code=defense["code"],
        credit=row.defense.credited(),
        inputs=store.digest(inputs),
        added_by_attack=added,
        without_gradient=trained.stored.without_gradient if trained else None,
        victim=manifest.StoredVictim(
            key=trained.key if trained else None,
            epoch=row.epoch,
            checkpoint=victim.checkpoint,
            class_order=victim.class_order,
            head=victim.head,
        ),
        cells={name: _cell(contestant, name) for name in contestant.cells},
    )


def _seconds(node: Node) -> float:
    """Training time, with that of what it started from."""
    return (node.result.stored.seconds if node.result else 0) + sum(map(_seconds, node.needs.values()))


def _stages(node: Node) -> list[Stage]:
    """After those of the model that it started from."""
    earlier = _stages(node.needs["finetuned"]) if "finetuned" in node.needs else []
    return [replace(each, name="finetune") for each in earlier] + (
        node.result.stored.stages if node.result else []
    )


def _cell(contestant: Contestant, attack: str) -> manifest.StoredCell:
    nodes, meaning = contestant.cells[attack], contestant.meaning.get(attack, [])
    results = [node.result for node in nodes if node.result]
    failure = next((node.failure for node in nodes if node.failure), "not run yet")
    return manifest.StoredCell(
        shards=[result.key for result in results],
        digests=[result.digest for result in results],
        meaning=[node.result.key for node in meaning if node.result],
        bypassed=any(result.stored.bypassed for result in results),
        failure=None if len(results) == len(nodes) else failure,
    )
