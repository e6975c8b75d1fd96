"""CSV and TSV files, as people and spreadsheets write them."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ..errors import BenchError
from .catalog import fold
from .table import MAX_TEXT_CHARACTERS, Table, count, excerpt, find_columns

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_QUOTING_FIX = 'put the text in double quotes, and write a quote inside it as ""'


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    padded: bool  # written as "text, label": the space belongs to the delimiter


class _MalformedRow(BenchError):
    def __init__(self, origin: str, line: int, problem: str) -> None:
        super().__init__(f"{origin}, line {line}: {problem}")
        self.line = line


def read_delimited(origin: str, lines: list[str], columns: Sequence[str]) -> Table:
    header = _find_header(lines, columns)
    if header is None:
        raise BenchError(f"{origin} is empty")
    if header.delimiter == "\t":
        return _read_tab_separated(origin, lines, header, columns)
    return _read_rows(origin, lines, header, columns, quoted=True)


def _find_header(lines: list[str], columns: Sequence[str]) -> _Header | None:
    """The first line that names the columns. That settles the delimiter too, so nothing is sniffed."""
    wanted = {fold(column) for column in columns}
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    candidates = [
        _as_header(number, line[:MAX_TEXT_CHARACTERS], delimiter)
        for number, line in islice(filled, _HEADER_SEARCH_LINES)
        for delimiter in _DELIMITERS
    ]

    def likelihood(header: _Header) -> tuple[int, bool]:
        return len(wanted.intersection(map(fold, header.names))), len(header.names) > 1

    return max(candidates, key=likelihood, default=None)


def _as_header(number: int, line: str, delimiter: str) -> _Header:
    names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    while names and not names[-1].strip():
        names.pop()
    return _Header(number, delimiter, names, padded=f"{delimiter} " in line)


def _read_tab_separated(origin: str, lines: list[str], header: _Header, columns: Sequence[str]) -> Table:
    """Spreadsheets quote TSV cells, while in GLUE's and most scripts' files a quote is a character."""
    readings: dict[bool, Table] = {}
    failures = []
    for quoted in (True, False):
        try:
            readings[quoted] = _read_rows(origin, lines, header, columns, quoted=quoted)
        except _MalformedRow as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.line)
    if len(readings) == 1:
        return readings.popitem()[1]
    with_quoting, literal = readings[True], readings[False]
    if len(literal.rows) > len(with_quoting.rows):  # every line is a whole row: stray quotes joined some
        if not _labels(literal) <= _labels(with_quoting):
            raise BenchError(
                f"{origin}, line {min(set(literal.lines) - set(with_quoting.lines))}: this is either a row "
                "or part of a quoted text. Remove the quote above it if it is stray, or save the file as CSV"
            )
        return literal
    if literal.rows != with_quoting.rows:
        with_quoting.notes.append(f"{origin}: double quotes around whole cells were read as quoting")
    return with_quoting


def _read_rows(
    origin: str, lines: list[str], header: _Header, columns: Sequence[str], *, quoted: bool
) -> Table:
    positions = find_columns(origin, header.names, columns)
    column_names = [fold(column) for column in columns]
    width = len(header.names)
    table = Table(origin)
    repeated_headers = 0
    for line, cells in _records(origin, lines, header, quoted=quoted):
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            fix = "add the missing cells or remove the line" if len(cells) < width else _QUOTING_FIX
            problem = f"{count(len(cells), 'cell')} where the header has {width}"
            raise _MalformedRow(origin, line, f"{problem}, in {excerpt(lines[line - 1].strip())}: {fix}")
        row = [cells[position] for position in positions]
        if (
            fold(row[-1]) == column_names[-1]
            and [fold(cell.lstrip("\ufeff")) for cell in row] == column_names
        ):
            repeated_headers += 1  # files joined end to end
            continue
        table.rows.append(row)
        table.lines.append(line)
    if repeated_headers:
        table.notes.append(f"{origin}: {count(repeated_headers, 'repeated header')} skipped")
    table.notes += _warn_of_joined_rows(table, header.delimiter)
    return table


def _records(
    origin: str, lines: list[str], header: _Header, *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The records below the header, each with the line on which it starts."""
    reader = csv.reader(
        lines[header.line :],
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=header.padded,
        strict=True,
    )
    line = header.line + 1
    try:
        for cells in reader:
            yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell is over {MAX_TEXT_CHARACTERS:,} characters: shorten it, or close its quote"
        else:
            problem = f"a stray or unclosed quote in {excerpt(lines[line - 1].strip())}: {_QUOTING_FIX}"
        raise _MalformedRow(origin, line, problem) from error


def _warn_of_joined_rows(table: Table, delimiter: str) -> list[str]:
    """Two stray quotes make valid CSV in which one text swallows the rows between them."""
    labels = _labels(table)
    for index, row in enumerate(table.rows):
        for text in row[:-1]:
            if "\n" in text and any(
                delimiter in line and labels.intersection(map(fold, line.split(delimiter)))
                for line in text.split("\n")
            ):
                return [f"{table.place(index)}: a quoted text seems to hold other rows; check its quotes"]
    return []


def _labels(table: Table) -> set[str]:
    return {fold(row[-1]) for row in table.rows} - {""}
