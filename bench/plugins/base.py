"""What defenses and attacks share: typed settings and a name."""

import dataclasses
from typing import Any, ClassVar, TypeVar, dataclass_transform

Value = TypeVar("Value")


def setting(default: Value, **bounds: float) -> Value:
    """A default with bounds (`ge`, `gt`, `le`, `lt`), which are checked before a run starts."""
    return dataclasses.field(default=default, metadata=bounds)


@dataclass_transform(kw_only_default=True)
class Plugin:
    """Every subclass is a dataclass, and its typed fields are its settings."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False)

    def settings(self) -> dict[str, Any]:
        this: Any = self
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(this)}
