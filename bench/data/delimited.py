"""CSV and TSV files, as people and spreadsheets write them."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice

from ..errors import BenchError
from .catalog import fold
from .columns import HEADER_SEARCH_ROWS, header_score, named, read_rows
from .sheet import MAX_TEXT_CHARACTERS, Sheet, count, excerpt

_DELIMITERS = ",;\t|"
_QUOTING_FIX = 'put the text in double quotes, and write a quote inside it as ""'


class _MalformedRow(BenchError):
    def __init__(self, origin: str, line: int, problem: str) -> None:
        super().__init__(f"{origin}, line {line}: {problem}")
        self.line = line


def read_delimited(origin: str, lines: list[str], columns: Sequence[str]) -> Sheet:
    """The line that names the columns settles the delimiter too, so nothing is sniffed."""
    filled = ((number, line[:MAX_TEXT_CHARACTERS]) for number, line in enumerate(lines, 1) if line.strip())
    candidates = [
        (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), number, delimiter)
        for number, line in islice(filled, HEADER_SEARCH_ROWS)
        for delimiter in _DELIMITERS
    ]
    if not candidates:
        raise BenchError(f"{origin} is empty")
    header, header_line, delimiter = max(candidates, key=lambda each: header_score(each[0], columns))
    readings, failures = [], []
    # Spreadsheets quote TSV cells, while in GLUE's and most scripts' files a quote is a character.
    for quoted in (True, False) if delimiter == "\t" else (True,):
        try:
            body = _body(origin, lines, header, header_line, delimiter, quoted=quoted)
            readings.append(read_rows(origin, "line", header, body, columns))
        except _MalformedRow as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.line)
    readings = [sheet for sheet in readings if not sheet.overflowing] or readings
    for sheet in readings:
        sheet.notes += _warn_of_joined_rows(sheet, delimiter)
    return readings[0] if len(readings) == 1 else _likelier_reading(origin, *readings)


def _likelier_reading(origin: str, with_quoting: Sheet, literal: Sheet) -> Sheet:
    if len(literal.rows) > len(with_quoting.rows):  # every line is a whole row: stray quotes joined some
        if not _labels(literal) <= _labels(with_quoting):
            line = min(set(literal.numbers) - set(with_quoting.numbers))
            raise BenchError(
                f"{origin}, line {line}: this is either a row or part of a quoted text. "
                "Remove the quote above it if it is stray, or save the file as CSV"
            )
        return literal
    if literal.rows != with_quoting.rows:
        with_quoting.notes.append(f"{origin}: double quotes around whole cells were read as quoting")
    return with_quoting


def _body(
    origin: str, lines: list[str], header: list[str], header_line: int, delimiter: str, *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(
        lines[header_line:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=f"{delimiter} " in lines[header_line - 1],  # written as "text, label"
        strict=True,
    )
    line = header_line + 1
    least, most = len(named(header)), len(header)
    try:
        for cells in reader:
            is_filled, is_short = any(map(str.strip, cells)), len(cells) < least
            if is_filled and (is_short or any(map(str.strip, cells[most:]))):
                fix = "add the missing cells or remove the line" if is_short else _QUOTING_FIX
                problem = f"{count(len(cells), 'cell')} where the header has {least if is_short else most}"
                raise _MalformedRow(origin, line, f"{problem}, in {excerpt(lines[line - 1].strip())}: {fix}")
            if is_filled:
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell is over {MAX_TEXT_CHARACTERS:,} characters: shorten it, or close its quote"
        else:
            problem = f"a stray or unclosed quote in {excerpt(lines[line - 1].strip())}: {_QUOTING_FIX}"
        raise _MalformedRow(origin, line, problem) from error


def _warn_of_joined_rows(sheet: Sheet, delimiter: str) -> list[str]:
    """Two stray quotes make valid CSV in which one text swallows the rows between them."""
    labels = _labels(sheet)
    for index, row in enumerate(sheet.rows):
        lines = (line for text in row[:-1] if "\n" in text for line in text.split("\n") if delimiter in line)
        if any(labels.intersection(map(fold, line.split(delimiter))) for line in lines):
            return [f"{sheet.place(index)}: a quoted text seems to hold other rows; check its quotes"]
    return []


def _labels(sheet: Sheet) -> set[str]:
    return {fold(row[-1]) for row in sheet.rows} - {""}
