"""Plugins with the settings that a grid file gives them."""

from functools import cache
from typing import Any

from ..errors import unknown_name
from ..registry.fingerprint import refuse_edited
from ..registry.plugin import Plugin
from ..registry.registry import Registry
from ..registry.validation import validated
from ..resources.resource import RESOURCES, Resource
from ..threat.model import THREATS, ThreatModel
from ..threat.withheld import whole
from .schema import GridFile, Toml
from .sweeps import first_choice


class Configured:
    def __init__(self, file: GridFile) -> None:
        self.file, self._unedited = file, cache(_unedited)
        self._resource_settings = _by_resource(file.resources)
        for resource in self._resource_settings:
            self.resource(resource)

    def plugin[Kind: Plugin](self, registry: Registry[Kind], name: str, own: Toml | None = None) -> Kind:
        """A plugin with the grid's settings for it, and then `own`."""
        cls, variant = self._unedited(registry, name), name.partition(":")[2]
        values = first_choice(cls, self.settings_of(name) | (own or {}))
        return validated(cls, values | ({"variant": variant} if variant else {}), name)

    def resource(self, name: str) -> Resource:
        return validated(self._unedited(RESOURCES, name), self._resource_settings.get(name, {}), name)

    def threat(self, name: str) -> ThreatModel:
        name = whole(name)
        return validated(self._unedited(THREATS, name), self.file.threats.get(name, {}), f"threats.{name}")

    def settings_of(self, plugin: str) -> Toml:
        return self.file.settings.get(plugin.partition(":")[0], {}) | self.file.settings.get(plugin, {})


def _unedited(registry: Registry[Any], name: str) -> Any:
    refuse_edited(cls := registry.get(name))
    return cls


def resource_of(key: str) -> str | None:
    """The key NAME is a resource's `source`, and NAME_KEY any other of its settings."""
    owners = [name for name in RESOURCES.names() if f"{key}_".startswith(f"{name}_")]
    return max(owners, key=len, default=None)


def _by_resource(table: Toml) -> dict[str, Toml]:
    settings: dict[str, Toml] = {}
    for key, value in table.items():
        if not (owner := resource_of(key)):
            raise unknown_name("resource", key, RESOURCES.names())
        settings.setdefault(owner, {})[key[len(owner) + 1 :] or "source"] = value
    return settings
