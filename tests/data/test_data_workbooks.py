from datetime import date
from pathlib import Path

import openpyxl
import pytest

from bench.errors import BenchError

HEADER = ["text", "label"]
ROWS = [["007", 0], ["NA", 1.0], [1984, "0"], [2.5, 1], ["two\nlines, café", 0]]
EXPECTED = [
    (0, ("007",), 0),
    (1, ("NA",), 1),
    (2, ("1984",), 0),
    (3, ("2.5",), 1),
    (4, ("two\nlines, café",), 0),
]


@pytest.fixture
def workbook(tmp_path):
    def write_workbook(name="data.xlsx", **tabs):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for title, rows in tabs.items():
            tab = book.create_sheet(title)
            for row in rows:
                tab.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return write_workbook


SAME_CONTENT = {
    "plain": [HEADER, *ROWS],
    "title": [["Reviews"], ["Exported", date(2026, 5, 1)], [], HEADER, *ROWS],
    "empty rows": [[], HEADER, [], *ROWS[:2], [" ", None], *ROWS[2:]],
    "case": [[" Text", "LABEL "], *ROWS],
    "indented": [[None, *row] for row in [HEADER, *ROWS]],
    "joined": [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
    "remarks": [HEADER, *([*row, None, "checked"] for row in ROWS)],
}


@pytest.mark.parametrize("name", SAME_CONTENT)
def test_untidy_sheets_read_like_clean_ones(load, workbook, name):
    assert sorted(load(workbook(Reviews=SAME_CONTENT[name])).test) == EXPECTED


@pytest.mark.parametrize("name", ["reviews.xls", "reviews.ods"])
def test_other_spreadsheet_formats(load, name):
    """Each file holds a title, an empty row, HEADER and ROWS."""
    assert sorted(load(Path(__file__).with_name(name)).test) == EXPECTED


def test_dates_booleans_and_error_cells(load, workbook):
    rows = [HEADER, [date(2026, 5, 1), True], ["b", False], ["c", "#N/A"]]
    dataset = load(workbook(Reviews=rows))
    assert sorted(dataset.test) == [(0, ("2026-05-01",), 1), (1, ("b",), 0)]
    assert dataset.notes == ["data.xlsx (Reviews): 1 unlabelled row dropped"]


def test_the_sheet_with_the_columns_is_used(load, workbook):
    path = workbook(Key=[["label", "meaning"], [0, "bad"]], Reviews=[HEADER, *ROWS], Notes=[["text"]])
    assert sorted(load(path).test) == EXPECTED


@pytest.mark.parametrize(
    ("tabs", "message"),
    [
        ({"A": [[], ["Title"], HEADER, ["a\nb", 0], [], ["c", 0.5]]}, r"\(A\), row 6: the label '0.5'"),
        ({"A": [HEADER, *ROWS], "B": [["Title"], HEADER, *ROWS]}, r"on several sheets \('A', 'B'\)"),
        ({"A": [["Title"]], "B": [["review", "label"]]}, r"\(B\) has no column 'text' \(found: 'review'"),
        ({"A": [HEADER]}, "no row with both"),
        ({}, "data.xlsx is empty"),
    ],
)
def test_refusals_name_the_cause(load, workbook, tabs, message):
    with pytest.raises(BenchError, match=message):
        load(workbook(**tabs))


def test_a_folder_of_workbooks(load, workbook, write, tmp_path):
    workbook("train.xlsx", Data=[HEADER, ["a", 0], ["b", 1]])
    workbook("test.xlsx", Data=[HEADER, *ROWS])
    write("Excel's lock file", "~$test.xlsx")
    dataset = load(tmp_path, for_training=True)
    assert (sorted(dataset.train), sorted(dataset.test)) == ([(0, ("a",), 0), (1, ("b",), 1)], EXPECTED)


def test_a_workbook_supplies_the_split_that_the_other_files_lack(load, workbook, write, tmp_path):
    workbook("test.xlsx", Data=[HEADER, *ROWS])
    write("text,label\na,0\nb,1\n", "train.csv")
    assert sorted(load(tmp_path, for_training=True).test) == EXPECTED


def test_workbooks_beside_other_data_files_are_left_alone(load, workbook, write, tmp_path):
    workbook("test.xlsx", Data=[HEADER, *ROWS])
    write("text,label\nexported,0\n", "test.csv")
    assert load(tmp_path).test == [(0, ("exported",), 0)]
