"""Which code is running, and when."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from .manifest import Provenance

DISTRIBUTION = "robust-text-bench"
LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scipy", "nltk", "regex", "disarm", "textattack")


@cache
def provenance() -> Provenance:
    found = {name: _version(name) for name in LIBRARIES}
    libraries = {"Python": platform.python_version()} | {name: each for name, each in found.items() if each}
    today = datetime.now(UTC).date().isoformat()
    return Provenance(
        version=_version(DISTRIBUTION) or "unknown", commit=_commit(), date=today, libraries=libraries
    )


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _commit() -> str | None:
    """That of the checkout, or the one that pip installed from. A wheel has none."""
    root = Path(__file__).parents[2]
    with suppress(OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        if (root / ".git").exists():
            command = ["git", "describe", "--always", "--dirty=, with changes", "--exclude=*"]
            return subprocess.run(
                command, cwd=root, check=True, capture_output=True, text=True
            ).stdout.strip()
        origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id", "")[:7] or None
    return None
