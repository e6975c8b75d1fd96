"""Everything that a grid reads, found, checked and hashed before any work starts."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec
from ..data.load import Dataset, absent_classes, load_dataset
from ..engine.victim import first_scores
from ..errors import BenchError
from ..example import Example, Fields
from ..jobs.victims import Task
from ..models.hub import MissingModel, find_model, read_config
from ..resources.finding import MODEL_KINDS, find_resource, kinds_for
from ..resources.synonyms import load_synonyms
from ..text import words_of
from .checkpoints import GivenModel, match_labels, model_labels
from .grid import Grid, Row

REFERENCE_EXAMPLES = 200  # the first of the split, whatever the grid's sample size
HELD_OUT_EVERY = 20


@dataclass
class Prepared:
    task: Task
    sample: list[Example]
    data: Dataset
    class_orders: dict[str, tuple[int, ...]]  # of the rows that are not trained here


@dataclass
class Inputs:
    grid: Grid
    data_dir: Path | None
    run_dir: Path
    found: dict[Any, Any] = field(default_factory=dict)

    def model(self, name: str) -> Asset:
        if ("model", name) not in self.found:
            self.found["model", name] = self._find_model(name)
        return self.found["model", name]

    def require_models(self, names: Iterable[str]) -> None:
        """Raises one error for all that are missing."""
        causes: dict[str, str] = {}
        for name in dict.fromkeys(names):
            try:
                self.model(name)
            except MissingModel as missing:
                causes |= missing.causes
        if causes:
            raise MissingModel(causes)

    def require_offsets(self, name: str, user: str) -> None:
        """A tokenizer.json always gives them, which spares loading most tokenizers."""
        from ..models.tokens import Tokenizer

        model = self.model(name)
        if (
            model.members
            and "tokenizer.json" not in model.members
            and not Tokenizer(model.path, 8).hf.is_fast
        ):
            raise BenchError(
                f"{user} must know where each token stands in the text, and the tokenizer of {name} gives no "
                "offsets: leave that attack out, or choose another model"
            )

    def config(self, name: str) -> dict[str, Any]:
        return read_config(self.model(name))

    def resources(self, needs: Collection[str]) -> dict[str, Asset]:
        kinds = kinds_for(needs)
        for kind in kinds:
            if kind not in self.found:
                self.found[kind] = self._find_resource(kind)
        return {kind: self.found[kind] for kind in kinds}

    def dataset(self, spec: DatasetSpec, for_training: bool) -> Prepared:
        file = self.grid.file
        data = self._load(spec, for_training or file.split == "dev")
        if not getattr(data, file.split) or (for_training and not data.dev):
            raise BenchError(f"{spec.name} has too few rows to train on, choose a checkpoint and attack")
        data, class_orders = self.matched(data, self.grid.rows[spec.name])
        split = getattr(data, file.split)
        reference = tuple(split[:REFERENCE_EXAMPLES])
        task = Task(spec.text_columns, spec.editable_index, data.labels, spec.max_length, reference)
        data.notes += absent_classes(data.labels, split, file.examples, "the attacked sample")
        if for_training and (rows := self.grid.training.rows):
            data.notes += absent_classes(data.labels, data.train, rows, "the training rows")
        return Prepared(task, split[: file.examples], data, class_orders)

    def matched(self, data: Dataset, rows: Sequence[Row]) -> tuple[Dataset, dict[str, tuple[int, ...]]]:
        given = [row for row in rows if not row.is_trained]
        return match_labels(
            data, {row.name: GivenModel(self._classes_of(row, data), row.label_map) for row in given}
        )

    def _classes_of(self, row: Row, data: Dataset) -> list[str]:
        """The class names of an existing checkpoint or a function."""
        if row.checkpoint:
            return model_labels(
                row.checkpoint, self.config(row.checkpoint) or {"num_labels": len(data.labels)}
            )
        texts = [example.fields for example in data.test[:REFERENCE_EXAMPLES]]
        return [str(index) for index in range(first_scores(row.function, texts).shape[1])]

    def training_data(self, prepared: Prepared, rows: int | None) -> Asset:
        key = ("training", prepared.task, rows)
        if key not in self.found:
            self.found[key] = self._stored("training data", prepared.data.train[:rows], prepared.data.dev)
        return self.found[key]

    def corpus(self, spec: DatasetSpec, prepared: Prepared) -> Asset:
        """The language model's texts: the user's file, else the training texts, else the data's own."""
        names, data = self.grid.resources, prepared.data
        if not (names.lm_corpus or data.train) and spec.train_rows:
            data = self._load(spec, True)
        if names.lm_corpus or not data.train:
            texts = (
                self._read_lines(names.lm_corpus) if names.lm_corpus else [each.fields for each in data.test]
            )
            texts = list(dict.fromkeys(texts))[: names.lm_rows]
            train, held_out = (
                [text for at, text in enumerate(texts) if at % HELD_OUT_EVERY],
                texts[::HELD_OUT_EVERY],
            )
        else:
            train, held_out = (
                [each.fields for each in split] for split in (data.train[: names.lm_rows], data.dev)
            )
        if not train:
            raise BenchError("there is too little text for a language model: give more with --lm-corpus FILE")
        source = Path(names.lm_corpus).name if names.lm_corpus else spec.name
        return self._stored(f"{len(train):,} texts of {source}", train, held_out)

    def pretrained_lm(self, victim: str) -> Asset | None:
        """The user's language model, or without a corpus GPT-2, if it has the victim's very tokens."""
        chosen = self.grid.resources.lm
        config = self.config(victim)
        if not chosen and (self.grid.resources.lm_corpus or config.get("model_type") != "gpt2"):
            return None
        own = any("LMHead" in kind for kind in config.get("architectures") or [])
        name = chosen or (victim if own else "openai-community/gpt2")
        kinds = self.config(name).get("architectures") or ["CausalLM"]
        if not any("CausalLM" in kind or "LMHead" in kind for kind in kinds):
            raise BenchError(f"{name} is not a causal language model but a {kinds[0]}")
        if self._same_vocabulary(name, victim):
            return self.model(name)
        if chosen:
            raise BenchError(
                f"the language model {chosen} has other tokens than {victim}: leave out --lm to build one"
            )
        return None

    def synonym_coverage(self, prepared: Prepared) -> float | None:
        if "synonyms" not in self.found:
            return None
        words = [
            word for each in prepared.sample for word in words_of(each.fields[prepared.task.editable].lower())
        ]
        return sum(word in self._words_with_synonyms for word in words) / max(1, len(words))

    @cached_property
    def _words_with_synonyms(self) -> set[str]:
        """Read once, since the manifest is written again and again while jobs wait for the scheduler."""
        return {word for word, neighbours in load_synonyms(self.found["synonyms"].path).items() if neighbours}

    def _find_model(self, name: str) -> Asset:
        return find_model(name)

    def _find_resource(self, kind: str) -> Asset:
        if kind == "masked_lm":
            self.require_offsets(self.grid.resources.masked_lm, "an attack that needs the masked LM")
        if kind in MODEL_KINDS:
            return self.model(getattr(self.grid.resources, kind))
        return find_resource(kind, self.grid.resources, self.data_dir)

    def _load(self, spec: DatasetSpec, for_training: bool) -> Dataset:
        return load_dataset(
            spec, data_dir=self.data_dir, for_training=for_training, dev_examples=self.grid.file.dev_examples
        )

    def _stored(self, name: str, train: list[Any], dev: list[Any]) -> Asset:
        content = json.dumps({"format": store.FORMAT, "train": train, "dev": dev})
        path = self.run_dir / "data" / f"{store.digest(content)}.json"
        if not path.is_file() or path.stat().st_size != len(content):
            store.write_text(path, content)
        return Asset(name, path, path.stem)

    def _read_lines(self, name: str) -> list[Fields]:
        try:
            lines = Path(name).expanduser().read_text(encoding="utf-8-sig").splitlines()
        except (OSError, ValueError) as error:
            raise BenchError(f"cannot read the language model's corpus {name}: {error}") from error
        return [(line.strip(),) for line in lines if line.strip()]

    def _same_vocabulary(self, first: str, second: str) -> bool:
        from ..models.tokens import Tokenizer

        left, right = (Tokenizer(self.model(name).path, 8).vocabulary for name in (first, second))
        return left == right
