"""The JSON files of a run, each with the number of its format. See docs/records.md."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import BenchError

FORMAT = 1
MANIFEST = "run.json"
SUMMARY = "summary.json"


class DamagedFile(BenchError):
    """A stored file that is cut short, or no longer matches its checksum."""


def as_json(content: Mapping[str, Any], **layout: Any) -> str:
    def plain(value: Any) -> Any:
        return str(value) if isinstance(value, Path) else vars(value)

    return json.dumps({"format": FORMAT, **content}, default=plain, **layout)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format")
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFile(f"{path} is cut short or damaged; running its grid again rebuilds it") from error
    if version != FORMAT:
        raise BenchError(f"{path} has format {version}, and this version reads {FORMAT}: upgrade to open it")
    return content


def typed[Model](kind: type[Model], content: Any, path: Path) -> Model:
    from pydantic import ValidationError  # here, since the engine runs without it

    try:
        return _adapter(kind).validate_python(content)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise DamagedFile(
            f"{path} is not valid at {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from None


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
