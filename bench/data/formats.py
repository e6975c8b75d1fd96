"""Reading one file, whatever its format."""

import gzip
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, load_workbook

from ..errors import BenchError
from .catalog import FILE_SUFFIXES, WORKBOOKS, file_format
from .columns import HEADER_SEARCH_ROWS, MissingColumn, find_column, header_score, read_arrow, read_rows
from .delimited import read_delimited
from .sheet import Sheet, excerpt, listing

_Numbered = Iterator[tuple[int, object]]
# Decimals stay as written, so a text such as 1.10 keeps its last digit.
_decode_json = json.JSONDecoder(parse_float=str).decode


def read_file(path: Path, columns: Sequence[str], encoding: str) -> Sheet:
    suffix = file_format(path)
    if suffix not in FILE_SUFFIXES:
        raise BenchError(f"cannot tell the format of {path}: save it as one of {', '.join(FILE_SUFFIXES)}")
    try:
        if suffix == ".parquet":
            return _read_parquet(path, columns)
        if suffix in WORKBOOKS:
            return _read_workbook(path, columns)
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding=encoding) as file:
            lines = [file.readline().removeprefix("\ufeff"), *file]
    except UnicodeDecodeError as error:
        raise BenchError(
            f"{path} is not {encoding.upper()} text (it has the byte {error.object[error.start]:#04x}): "
            "name its encoding, such as cp1252 or utf-16, with --encoding NAME (encoding in a grid file), "
            'or save it as UTF-8, which spreadsheets call "CSV UTF-8"'
        ) from error
    except CalamineError as error:
        raise BenchError(f"cannot read {path} as a workbook: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {error}") from error
    if suffix == ".json" and (text := "".join(lines)).lstrip().startswith("["):
        return _read_objects(path.name, "item", _json_array(path.name, text), columns)
    if "json" in suffix:
        return _read_objects(path.name, "line", _json_lines(lines), columns)
    return read_delimited(path.name, lines, columns)


def _json_array(origin: str, text: str) -> _Numbered:
    try:
        return enumerate(_decode_json(text), 1)
    except (ValueError, RecursionError) as error:
        raise BenchError(f"{origin} is not valid JSON: {error}") from error


def _json_lines(lines: list[str]) -> _Numbered:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, _decode_json(line)
        except ValueError, RecursionError:
            yield number, line.strip()  # to be refused like any other value that is not an object


def _read_objects(origin: str, unit: str, records: _Numbered, columns: Sequence[str]) -> Sheet:
    sheet = Sheet(origin, unit=unit)
    keys_by_layout: dict[tuple[str, ...], list[str | None]] = {}  # objects need not share their keys
    for number, record in records:
        if not isinstance(record, dict):
            raise BenchError(
                f"{origin}, {unit} {number}: {excerpt(record)} is not a JSON object. JSON Lines has one "
                "whole object on each line, and a .json file may instead be one array of objects"
            )
        layout = tuple(record)
        if layout not in keys_by_layout:
            positions = [find_column(origin, layout, column) for column in columns]
            keys_by_layout[layout] = [None if at is None else layout[at] for at in positions]
        sheet.rows.append(tuple(map(record.get, keys_by_layout[layout])))
        sheet.numbers.append(number)
    if not sheet.rows:
        raise BenchError(f"{origin} is empty")
    all_keys = list(dict.fromkeys(key for layout in keys_by_layout for key in layout))
    for column, keys in zip(columns, zip(*keys_by_layout.values(), strict=True), strict=True):
        if not any(keys):
            raise MissingColumn(origin, column, all_keys)
    return sheet


def _read_workbook(path: Path, columns: Sequence[str]) -> Sheet:
    with load_workbook(path) as book:
        tabs = {name: _filled_rows(book, name) for name in book.sheet_names}
    scores = {
        (name, index): header_score(cells, columns)
        for name, rows in tabs.items()
        for index, (_, cells) in enumerate(rows[:HEADER_SEARCH_ROWS])
    }
    if not scores:
        raise BenchError(f"{path.name} is empty")
    complete = sorted({name for (name, _), (found, _) in scores.items() if found == len(columns)})
    if len(complete) > 1:
        raise BenchError(
            f"{path.name} has the columns on several sheets ({listing(complete)}): keep one, "
            "or save each as its own file in a folder, such as train.xlsx and test.xlsx"
        )
    name, index = max(scores, key=scores.__getitem__)
    (_, header), *body = tabs[name][index:]
    return read_rows(f"{path.name} ({name})", "row", header, body, columns)


def _filled_rows(book: CalamineWorkbook, name: str) -> list[tuple[int, list[str]]]:
    values = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    # Spreadsheets store every number as a float and show 15 digits, so 1.0 is "1".
    rows = ([f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row] for row in values)
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(map(str.strip, cells))]


def _read_parquet(path: Path, columns: Sequence[str]) -> Sheet:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            return read_arrow(path.name, file.schema_arrow, file.read, columns)
    except pyarrow.ArrowException as error:
        raise BenchError(f"cannot read {path} as Parquet: {error}") from error
