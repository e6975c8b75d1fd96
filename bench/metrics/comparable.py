"""Whether two results measure the same thing, and if not, how they differ."""

from collections.abc import Iterator
from typing import Any

from ..errors import BenchError
from ..records.loaded import Results
from ..records.manifest import DatasetFacts

MAX_LISTED = 5
# In the order of listing, since a digest mostly differs because of something that can be read.
READABLE, DIGEST, WEIGHTS = range(3)
DATASET_FACTS = {
    "examples": "number of examples",
    "row_order": "grid.row_order",
    "labels": "labels",
    "train_rows": "number of training rows",
    "max_length": "maximum length",
    "editable": "editable field",
}
METHOD_FACTS = {
    "plugin": (READABLE, "plugin"),
    "settings": (READABLE, "settings"),
    "training": (READABLE, "training"),
    "code": (DIGEST, "code"),
    "inputs": (DIGEST, "files, label map or training attack"),
}
type Pair = tuple[int, str, Any, Any]  # a kind of fact, its name, and its value on each side


def require_comparable(ours: Results, theirs: Results, refusal: str) -> None:
    differences = {
        what: (kind, f"the {what}" + f" ({other}, against {mine})" * (kind == READABLE))
        for kind, what, mine, other in _pairs(ours, theirs)
        if mine is not None and other is not None and mine != other
    }
    if ordered := sorted(differences.values(), key=lambda each: each[0]):
        listed = "; ".join(text for _, text in ordered[:MAX_LISTED]) + "; and more" * bool(
            ordered[MAX_LISTED:]
        )
        if ordered[0][0] == WEIGHTS:
            listed += (
                ". Weights differ between processors and thread counts: run your grid again without that "
                "row, or with another seed. To add an attack to a row, run it where its model is stored"
            )
        raise BenchError(f"{refusal}: it differs in {listed}")


def _pairs(ours: Results, theirs: Results) -> Iterator[Pair]:
    """What both sides must agree on, if both know it."""
    mine, other = dict(ours.protocol), dict(theirs.protocol)
    for key in mine | other:
        # A limit that is newer than one side does not matter while it is off.
        if (key in mine and key in other) or (mine | other)[key]:
            yield READABLE, f"protocol's {key}", str(mine.get(key)), str(other.get(key))
    yield READABLE, "split", ours.split, theirs.split
    by_content: set[str] = set()
    for name, first, second in _shared(ours.datasets, theirs.datasets):
        yield from _dataset_pairs(name, first, second)
        if first.content and second.content:
            for resource, lists, their_lists in _shared(first.content.resources, second.content.resources):
                by_content.add(resource)
                yield (
                    DIGEST,
                    f"lists of the resource {resource!r} for the sample of {name}",
                    lists,
                    their_lists,
                )
    for name, first, second in _shared(ours.resources, theirs.resources):
        if name not in by_content:
            yield DIGEST, f"files of the resource {name!r}", first.digest, second.digest
    for name, first, second in _shared(ours.attacks, theirs.attacks):
        key = "method" if first.method and second.method else "digest"
        yield (
            DIGEST,
            f"code, settings or inputs of the attack {name!r}",
            getattr(first, key),
            getattr(second, key),
        )
    for name, first, second in _shared(ours.threats, theirs.threats):
        yield DIGEST, f"code or settings of the threat model {name!r}", first.digest, second.digest
    yield from _row_pairs(ours, theirs)


def _dataset_pairs(name: str, first: DatasetFacts, second: DatasetFacts) -> Iterator[Pair]:
    for key, what in DATASET_FACTS.items():
        yield READABLE, f"{what} of {name}", getattr(first, key), getattr(second, key)
    yield READABLE, f"goal on {name}", str(first.goal), str(second.goal)
    sides = first, second
    has_content = all(each.content for each in sides)
    (sample, training), (their_sample, their_training) = (
        (each.content.sample, each.content.training)
        if has_content and each.content
        else (each.digest, each.train_digest)
        for each in sides
    )
    yield DIGEST, f"sampled texts or labels of {name}", sample, their_sample
    yield DIGEST, f"training data of {name}", training, their_training
    if first.model and second.model and bool(first.train_rows) == bool(second.train_rows):
        yield DIGEST, f"base model of {name}", first.model.digest, second.model.digest


def _row_pairs(ours: Results, theirs: Results) -> Iterator[Pair]:
    weights = {row.key: row.weights for row in ours.rows}
    methods = {
        (row.dataset, row.defense): row for row in ours.rows
    }  # rows of one name are seeds of one method
    for row in theirs.rows:
        place = f"{row.defense!r} on {row.dataset}"
        yield WEIGHTS, f"weights of {place}, seed {row.seed}", weights.get(row.key), row.weights
        if known := methods.get((row.dataset, row.defense)):
            for key, (kind, what) in METHOD_FACTS.items():
                yield kind, f"{what} of {place}", getattr(known, key), getattr(row, key)


def _shared(first: dict[str, Any], second: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((name, each, second[name]) for name, each in first.items() if name in second)
