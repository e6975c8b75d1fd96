"""A benchmark harness for text classifiers under attack.

These names are the public API. Each is imported on first use, so that `bench --help` loads no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

_MODULES = {
    "api": ("attack", "export", "load_defense", "report", "run", "spectrum", "verify"),
    "assets": ("Asset",),
    "engine.greedy": ("GreedyAttack",),
    "engine.merging": ("blocking", "merged"),
    "engine.target": ("Gradient", "NotApplicable", "OutOfQueries", "Scored", "Target"),
    "errors": ("BenchError", "unknown_name"),
    "example": ("Example", "Fields", "as_fields"),
    "models.classifier": ("Classifier", "Output"),
    "models.network": ("Network",),
    "models.projection": ("principal_directions", "projection"),
    "models.tokens": ("Batch",),
    "plugins.attack": ("Attack", "register_attack"),
    "plugins.defense": ("Defense", "register_defense"),
    "registry.plugin": ("setting",),
    "resources.finder": ("Finder",),
    "resources.resource": ("Found", "Resource", "Site", "register_resource"),
    "seeds": ("seed_globals",),
    "text": ("Text", "in_case_of", "words_of"),
    "threat.model": ("Judgement", "ThreatModel", "register_threat"),
    "training.stages": ("Training", "Variants"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from .api import attack, export, load_defense, report, run, spectrum, verify  # noqa: F401
    from .assets import Asset  # noqa: F401
    from .engine.greedy import GreedyAttack  # noqa: F401
    from .engine.merging import blocking, merged  # noqa: F401
    from .engine.target import Gradient, NotApplicable, OutOfQueries, Scored, Target  # noqa: F401
    from .errors import BenchError, unknown_name  # noqa: F401
    from .example import Example, Fields, as_fields  # noqa: F401
    from .models.classifier import Classifier, Output  # noqa: F401
    from .models.network import Network  # noqa: F401
    from .models.projection import principal_directions, projection  # noqa: F401
    from .models.tokens import Batch  # noqa: F401
    from .plugins.attack import Attack, register_attack  # noqa: F401
    from .plugins.defense import Defense, register_defense  # noqa: F401
    from .registry.plugin import setting  # noqa: F401
    from .resources.finder import Finder  # noqa: F401
    from .resources.resource import Found, Resource, Site, register_resource  # noqa: F401
    from .seeds import seed_globals  # noqa: F401
    from .text import Text, in_case_of, words_of  # noqa: F401
    from .threat.model import Judgement, ThreatModel, register_threat  # noqa: F401
    from .training.stages import Training, Variants  # noqa: F401


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
