"""What a row's own model is: its classes, and how its outputs are read."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec, fold
from ..data.load import Dataset
from ..errors import BenchError, FatalError, unknown_name
from ..example import Fields
from ..grid.rows import Entrant
from ..jobs.workspace import Workspace
from ..registry.registry import describe_error
from ..resources.finder import Finder
from ..victims.endpoint import Endpoint
from ..victims.prompted import Prompted
from ..victims.reading import ARGMAX, Reading, head_classes, multi_label_refusal
from ..victims.source import FORMS, BlackBox
from ..victims.victim import crossed, first_answers
from .pairing import GivenModel

PROBED_TEXTS = 100
ANSWERS = "answers-*.json"
# A swap, a dropped letter, a look-alike, an invisible character and a digit.
MARS = [
    (r"\B(\w)(\w)(?=\w\b)", r"\2\1"),
    (r"\B\w(?=\w\w\b)", ""),
    ("a", "\u0430"),
    ("e", "e\u200b"),
    ("o", "0"),
]


@dataclass(frozen=True)
class OwnModel:
    pairing: GivenModel
    checkpoint: Asset | None = None
    head: int | None = None
    source: BlackBox | None = None
    reading: Reading | None = None
    token: str = ""
    is_raw: bool = False  # its one score is no probability, and no logit that is known to turn at 0

    @property
    def gives_labels(self) -> bool:
        return self.reading is not None and self.reading.form == "labels"


def own_model(row: Entrant, finder: Finder, spec: DatasetSpec, data: Dataset, is_stand_in: bool) -> OwnModel:
    unknown = OwnModel(GivenModel(data.labels, {}), source=row.source)
    if row.source:
        is_unasked = is_stand_in or (finder.dry_run and isinstance(row.source, Endpoint))
        return unknown if is_unasked else _probed(row, row.source, finder, spec, data)
    assert row.own_model
    model, config = finder.model(row.own_model), finder.config(row.own_model)
    if is_stand_in or not config:
        return replace(unknown, checkpoint=model)
    kinds = config.get("architectures") or ["Classification"]
    if any("Classification" in kind for kind in kinds):
        return _classifier(row, model, config, data)
    if row.prompt and not row.is_trained:
        return _prompted(row, model, spec, data)
    raise BenchError(f"{row.own_model} is not a trained classifier but a {kinds[0]}. {FORMS}")


def _classifier(row: Entrant, model: Asset, config: dict[str, Any], data: Dataset) -> OwnModel:
    by_id = {int(index): str(label) for index, label in config.get("id2label", {}).items()}
    names = [by_id.get(index, str(index)) for index in range(len(by_id) or config.get("num_labels", 2))]
    kind, wanted = config.get("problem_type"), row.head
    is_independent = (
        kind in ("multi_label_classification", "regression") or config.get("function_to_apply") == "sigmoid"
    )
    # Older multi-label models do not say what they are, but a model with two outputs is hardly one of them.
    may_be_independent = wanted and kind is None and len(names) > 2
    if len(names) > 1 and (wanted == ARGMAX or not (is_independent or may_be_independent)):
        return OwnModel(GivenModel(names, row.label_map), model)
    if len(names) > 1 and not wanted:
        raise multi_label_refusal(str(row.own_model), names)
    if len(names) > 1 and wanted not in names:
        raise unknown_name(f"head of {row.name}", str(wanted), names)
    head = names.index(str(wanted)) if len(names) > 1 else 0
    pairing = _one_score(head_classes(names[head]), row, data)
    return OwnModel(pairing, model, head, is_raw=kind == "regression")


def _one_score(classes: Sequence[str], row: Entrant, data: Dataset) -> GivenModel:
    """A high score means the label that it is named after, or else the data's only label, or its second."""
    labels = [fold(each) for each in data.labels]
    if row.label_map or not (len(labels) == 1 or (len(labels) == 2 and fold(classes[1]) in labels)):
        return GivenModel(classes, row.label_map)
    high = data.labels[labels.index(fold(classes[1])) if len(labels) == 2 else 0]
    return GivenModel(classes, {label: int(label == high and label != "0") for label in data.labels})


def _prompted(row: Entrant, model: Asset, spec: DatasetSpec, data: Dataset) -> OwnModel:
    try:
        prompt = Path(str(row.prompt)).expanduser().read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise BenchError(f"--prompt takes a UTF-8 file with {{text}} in it: {error}") from error
    mapped = {fold(str(label)): str(word) for label, word in row.label_map.items()}
    by_label = {
        label: mapped.get(fold(label), mapped.get(str(at), label)) for at, label in enumerate(data.labels)
    }
    words = tuple(dict.fromkeys([*by_label.values(), *mapped.values()]))
    source = Prompted(model, prompt, spec.text_columns, words)
    pairing = GivenModel(words, by_label)
    return OwnModel(
        pairing, None, None, source, Reading("rows", words, False), store.digest(source.identity())
    )


def _probed(row: Entrant, source: BlackBox, finder: Finder, spec: DatasetSpec, data: Dataset) -> OwnModel:
    texts: list[Fields] = [example.fields for example in data.test[:PROBED_TEXTS]]
    texts += _probes(texts) if source.identity() else []
    try:
        answers = first_answers(source.open(Workspace().fetch, "cpu", spec.max_length), texts)
    except FatalError:
        raise
    except Exception as error:
        raise BenchError(f"cannot attack {row.name} ({describe_error(error)}). {FORMS}") from error
    reading = Reading.of(row.name, answers, row.head)
    if reading.is_open:
        reading = replace(reading, classes=_open_classes(reading.classes, row, data))
    is_score = reading.form == "score"
    pairing = (
        _one_score(reading.classes, row, data) if is_score else GivenModel(reading.classes, row.label_map)
    )
    token = _token(source, [reading.classes, reading.head, texts], reading.logits(answers), finder)
    return OwnModel(pairing, None, None, source, reading, token, is_score and not reading.is_probability)


def _open_classes(seen: Sequence[str], row: Entrant, data: Dataset) -> tuple[str, ...]:
    """With those that the label map or the data's own names say that it has."""
    known = {fold(each): each for each in (*map(str, row.label_map.values()), *seen)}
    if not row.label_map and known.keys() <= set(map(fold, data.labels)):
        known = {fold(each): each for each in data.labels} | known
    return tuple(sorted(known.values()))


def _token(source: BlackBox, asked: Any, logits: np.ndarray, finder: Finder) -> str:
    """A file may load other weights than last time, and a server may have been given another model.

    So results are reused only while it answers the probe as it did.
    """
    if source.identity() is None or finder.dry_run:
        return uuid.uuid4().hex
    path = finder.run_dir / "data" / ANSWERS.replace("*", store.digest([source.identity(), asked]))
    gaps = (logits - logits.max(1, keepdims=True)).clip(-50)
    token, before = json.loads(path.read_bytes()) if path.is_file() else ("", [])
    is_same = np.shape(before) == gaps.shape and np.allclose(before, gaps, source.jitter, source.jitter)
    if not is_same:
        store.write_text(path, json.dumps([token := uuid.uuid4().hex, gaps.tolist()]))
    return token


def _probes(texts: list[Fields]) -> list[Fields]:
    """Texts near the boundary, and edited ones, on which two versions are likeliest to differ."""
    marred = [tuple(re.sub(*MARS[at % len(MARS)], field) for field in text) for at, text in enumerate(texts)]
    return crossed(texts[: len(texts) // 2]) + marred[: len(texts) // 2]
