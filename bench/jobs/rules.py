"""What a job's attack is held to."""

from dataclasses import dataclass
from typing import Any

from ..registry.fingerprint import identity
from ..threat.model import ThreatModel
from ..threat.protocol import Protocol


@dataclass(frozen=True, eq=False)
class Rules:
    protocol: Protocol
    threats: dict[str, ThreatModel]  # empty if the attack has only its own limits and the protocol's

    @property
    def needs(self) -> list[str]:
        return [name for threat in self.threats.values() for name in threat.prepare(self.protocol)]

    def identity(self) -> Any:
        return [vars(self.protocol), {name: identity(threat) for name, threat in self.threats.items()}]
