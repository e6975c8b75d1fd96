"""What a grid would run, download and store, worked out without downloading anything."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from .. import store
from ..printing import size_text
from ..resources.finder import MODEL_MB
from ..victims.endpoint import Endpoint
from .plan import Plan

RECORD_BYTES_PER_TOKEN = 6


def describe_dry_run(plan: Plan) -> Iterator[str]:
    grid, nodes, downloads, run_dir = plan.grid, plan.nodes, plan.finder.downloads, plan.finder.run_dir
    yield from (node.name for node in nodes)
    kinds = Counter(node.job.kind for node in nodes)
    yield f"\n{len(nodes):,} jobs: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    yield f"Model {grid.file.model}, protocol {grid.protocol.name}" + ", needs a GPU" * grid.file.needs_gpu
    seeds = sorted({seed for row in grid.all_rows for seed in row.seeds})
    yield f"Up to {grid.file.examples:,} examples, seeds {seeds}"
    yield f"Training: {_listed(grid.training.stated())}"
    datasets_by_row: dict[tuple[str, str], list[str]] = {}
    for dataset, rows in grid.rows.items():
        for row in rows:
            datasets_by_row.setdefault((row.name, _listed(row.defense.settings())), []).append(dataset)
    for (name, settings), datasets in datasets_by_row.items():
        if settings:
            yield name + f" on {', '.join(datasets)}" * (len(datasets) < len(grid.rows)) + f": {settings}"
    yield from (
        f"{name}: {_listed(each.settings())}" for name, each in grid.attacks.items() if each.settings()
    )
    yield from describe_traffic(plan)
    yield "\nIt would download:" if downloads else "\nIt would download nothing."
    yield from (f"  {name}: {_size(megabytes)}" for name, megabytes in downloads.items())
    yield "It would store, counting what is there already:"
    copies = kinds["train"] * (1 + grid.training.epochs * grid.training.score_epochs)
    each = MODEL_MB.get(grid.file.model)
    yield f"  {copies:,} checkpoints in {store.home() / 'models'}: {_size(each and copies * each)}"
    tokens = max(spec.max_length for spec in grid.datasets)
    records = (kinds["attack"] + kinds["transfer"]) * grid.file.shard_size
    yield f"  records in {run_dir}: {_size(records * tokens * RECORD_BYTES_PER_TOKEN / 1e6)}"


def describe_traffic(plan: Plan) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for each in (each for dataset in plan.datasets for each in dataset.contestants):
        if isinstance(source := each.row.source, Endpoint) and each.audit:
            nodes = [each.audit, *(node for nodes in each.cells.values() for node in nodes)]
            totals[source.url] += round(sum(node.passes for node in nodes))
    for url, count in totals.items():
        yield f"{url} will get about {float(f'{count:.2g}'):,.0f} texts, less those whose results are stored."


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _size(megabytes: float | None) -> str:
    return "size unknown" if megabytes is None else f"about {size_text(megabytes)}"
