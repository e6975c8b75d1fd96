"""Reading one file, whatever its format."""

import gzip
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import BenchError
from .catalog import FILE_SUFFIXES, file_format
from .delimited import read_delimited
from .table import MissingColumn, Table, excerpt, find_column, find_columns


def read_file(path: Path, columns: Sequence[str]) -> Table:
    suffix = file_format(path)
    if suffix not in FILE_SUFFIXES:
        raise BenchError(f"cannot tell the format of {path}: save it as one of {', '.join(FILE_SUFFIXES)}")
    try:
        if suffix == ".parquet":
            return _read_parquet(path, columns)
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            if "json" in suffix:
                return _read_json_lines(path.name, lines, columns)
            return read_delimited(path.name, list(lines), columns)
    except UnicodeDecodeError as error:
        raise BenchError(
            f"{path} is not UTF-8 text (it has the byte {error.object[error.start]:#04x}): save it as UTF-8, "
            'which spreadsheets call "CSV UTF-8"'
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {error}") from error


def _read_json_lines(origin: str, lines: Iterable[str], columns: Sequence[str]) -> Table:
    # Decimals stay as written, so a text such as 1.10 keeps its last digit.
    decode = json.JSONDecoder(parse_float=str).decode
    table = Table(origin)
    keys_by_layout: dict[tuple[str, ...], list[str | None]] = {}  # objects need not share their keys
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            record = decode(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise BenchError(
                f"{origin}, line {number}: {excerpt(line.strip())} is not a JSON object. "
                "JSON Lines has one whole object on each line"
            )
        layout = tuple(record)
        if layout not in keys_by_layout:
            positions = [find_column(origin, layout, column) for column in columns]
            keys_by_layout[layout] = [None if at is None else layout[at] for at in positions]
        table.rows.append(tuple(map(record.get, keys_by_layout[layout])))
        table.lines.append(number)
    if not table.rows:
        raise BenchError(f"{origin} is empty")
    all_keys = list(dict.fromkeys(key for layout in keys_by_layout for key in layout))
    for column, keys in zip(columns, zip(*keys_by_layout.values(), strict=True), strict=True):
        if not any(keys):
            raise MissingColumn(origin, column, all_keys)
    return table


def _read_parquet(path: Path, columns: Sequence[str]) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            header = file.schema_arrow.names
            names = [header[position] for position in find_columns(path.name, header, columns)]
            content = file.read(columns=names)
    except pyarrow.ArrowException as error:
        raise BenchError(f"cannot read {path} as Parquet: {error}") from error
    rows = zip(*(content[name].to_pylist() for name in names), strict=True)
    # Files written by `datasets` carry the class names with them.
    metadata = json.loads((content.schema.metadata or {}).get(b"huggingface", "{}"))
    label_feature = metadata.get("info", {}).get("features", {}).get(names[-1])
    class_names = label_feature.get("names", ()) if isinstance(label_feature, dict) else ()
    return Table(path.name, list(rows), class_names=tuple(class_names))
