"""What defenses, attacks, threat models and resources share: typed settings and a name."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, dataclass_transform

from ..records.shards import Credit


def setting[Value](default: Value, **bounds: float) -> Value:
    """A default with bounds (`ge`, `gt`, `le`, `lt`), which are checked before a run starts."""
    return dataclasses.field(default=default, metadata=bounds)


@dataclass_transform(kw_only_default=True)
class Plugin:
    """Every subclass is a dataclass, and its typed fields are its settings."""

    name: ClassVar[str]
    _credit: ClassVar[Credit] = Credit()

    def __init_subclass__(cls) -> None:
        # A dataclass would ignore a new default that is written without its annotation.
        for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls):
                cls.__annotations__.setdefault(name, inherited.type)
        dataclasses.dataclass(cls, kw_only=True, eq=False)

    @classmethod
    def credited(cls) -> Credit:
        return cls._credit

    def settings(self) -> dict[str, Any]:
        this: Any = self
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(this)}
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}
