"""How the driver comes by the files that a run reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..example import Fields
from ..models import finding
from ..models.finding import MissingModel
from ..models.tokens import Tokenizer
from ..records.shards import Splits

MODEL_MB = {
    "cross-encoder/nli-MiniLM2-L6-H768": 330,
    "google-bert/bert-base-uncased": 440,
    "sentence-transformers/all-MiniLM-L6-v2": 91,
    "facebook/bart-large-mnli": 1630,
}


@dataclass
class Finder:
    """In a dry run it downloads and writes nothing, and notes in `downloads` what it would."""

    run_dir: Path
    data_dir: Path | None = None
    dry_run: bool = False
    downloads: dict[str, float | None] = field(default_factory=dict)  # megabytes, by what they are
    # For a resource whose scope is a dataset or a model:
    dataset: str = ""
    texts: Callable[[], Splits[Fields]] = lambda: Splits([], [])  # test texts, if there are none to train on
    victim: str = ""  # the model whose gradients the attack takes
    _models: dict[str, Asset] = field(default_factory=dict)

    def download(self, what: str, megabytes: float | None, get: Callable[[], Asset]) -> Asset:
        if not self.dry_run:
            return get()
        self.downloads[what] = megabytes
        return Asset(what, Path(), what)

    def model(self, name: str) -> Asset:
        if name not in self._models:
            get = partial(finding.find_model, name)
            is_at_hand = finding.is_at_hand(name)
            self._models[name] = get() if is_at_hand else self.download(name, MODEL_MB.get(name), get)
        return self._models[name]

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

    def config(self, name: str) -> dict[str, Any]:
        """Empty in a dry run, for a model that is not at hand."""
        return finding.read_config(model) if (model := self.model(name)).members else {}

    def require_offsets(self, name: str, user: str) -> None:
        """A tokenizer.json always gives them, which spares loading most tokenizers."""
        model = self.model(name)
        if model.members and not ("tokenizer.json" in model.members or Tokenizer(model.path, 8).hf.is_fast):
            raise BenchError(
                f"{user} must know where each token stands in the text, and the tokenizer of {name} gives no "
                "offsets: leave that attack out, or choose another model"
            )

    def save(self, name: str, content: str) -> Asset:
        """Keeps text in the run's folder, for jobs to read."""
        path = self.run_dir / "data" / f"{store.digest(content)}.json"
        if not self.dry_run and not (path.is_file() and path.stat().st_size == len(content.encode())):
            store.write_text(path, content)
        return Asset(name, path, path.stem)
