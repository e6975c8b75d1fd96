import csv
import gzip
import io
import json
import random

import pyarrow
import pyarrow.parquet
import pytest

from bench.errors import BenchError

TEXTS = ["NA", "null", "007", 'a "fine", long; film', "two\nlines", "café\u2028noir"]
ROWS = [[text, index % 2] for index, text in enumerate(TEXTS)]
EXPECTED = [(index, (text,), label) for index, (text, label) in enumerate(ROWS)]


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return stream.getvalue()


JSON_LINES = "".join(json.dumps({"text": t, "label": n}, ensure_ascii=False) + "\n" for t, n in ROWS)
JSON_ARRAY = json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2)
SAME_CONTENT = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "tabs.tsv": delimited(delimiter="\t"),
    "all-quoted.CSV": delimited(quoting=csv.QUOTE_ALL),
    "mark.csv": "\ufeff" + delimited(),
    "windows.csv": delimited().replace("\n", "\r\n"),
    "case.csv": delimited(header=(" Text", "LABEL ")),
    "empty-rows.csv": "\n" + delimited([[], *ROWS[:2], ["", ""], [" "], *ROWS[2:], []]),
    "title.csv": 'Reviews, "May\n\n' + delimited(delimiter=";"),
    "trailing-cells.csv": delimited([[*row, ""] for row in ROWS], header=("text", "label", "")),
    "joined.csv": delimited(ROWS[:3]) + "\ufeff" + delimited(ROWS[3:]),
    "decimals.csv": delimited([[text, f"{label},0"] for text, label in ROWS], delimiter=";"),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "plain.jsonl": JSON_LINES,
    "untidy.jsonl": "\ufeff\n" + JSON_LINES.replace('"text"', '"Text"', 2).replace("\n", "\r\n\r\n"),
    "lines.json": JSON_LINES,
    "array.json": JSON_ARRAY,
    "untidy-array.json": "\ufeff\n " + JSON_ARRAY.replace('"text"', '"Text"', 2).replace("\n", "\r\n"),
    "packed-array.json.gz": gzip.compress(JSON_ARRAY.encode()),
    "unnamed.csv": delimited([["x", t, "y", n, "z"] for t, n in ROWS], header=("", "text", "", "label", "")),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("name", SAME_CONTENT)
def test_untidy_files_read_like_clean_ones(load, write, name):
    assert sorted(load(write(SAME_CONTENT[name], name)).test) == EXPECTED


def test_parquet(load, tmp_path):
    path = tmp_path / "data.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"Label": [0.0, 1.0] * 3, "text": TEXTS}), path)
    assert sorted(load(path).test) == EXPECTED


@pytest.mark.parametrize(("delimiter", "breaks"), [(",", "\t\n"), (";", "\t\n"), ("\t", "\t"), ("\t", "\n")])
def test_texts_survive_a_csv_writer(load, write, delimiter, breaks):
    rng = random.Random(0)
    for _ in range(100):
        texts = ["".join(rng.choices("ab\"',; \\" + breaks, k=5)) + last for last in "xyz"]
        dataset = load(write(delimited([[text, 0] for text in texts], delimiter=delimiter)))
        assert [example.fields[0] for example in sorted(dataset.test)] == texts


def test_pairs_with_named_columns(load, write):
    dataset = load(write("gold,b,a\n1,second,first\n"), text_columns=("a", "b"), label_column="gold")
    assert dataset.test == [(0, ("first", "second"), 1)]


@pytest.mark.parametrize(
    "texts", [['"opens', "plain", 'closes"'], ['"never closed', "plain"], ['"Jaws" is good', "plain"]]
)
def test_stray_quotes_in_tsv_are_characters(load, write, texts):
    dataset = load(write("text\tlabel\n" + "".join(f"{text}\t0\n" for text in texts), "data.tsv"))
    assert [example.fields[0] for example in sorted(dataset.test)] == texts


def test_rows_joined_by_stray_quotes_in_csv_are_pointed_out(load, write):
    dataset = load(write('text,label\nfine,1\n"opens,0\nplain,1\ncloses",0\n'))
    assert dataset.notes == ["data.csv, line 3: a quoted text seems to hold other rows; check its quotes"]


def test_dropped_rows_are_counted_and_keep_their_numbers(load, write):
    dataset = load(write("text,label\na,\nb,-1\nc,0\n ,1\nd,1\ne,2\n,99\n"))
    assert sorted(example.id for example in dataset.test) == [2, 4, 5]
    assert dataset.labels == ("0", "1", "2")
    assert dataset.notes == [
        "data.csv: 2 unlabelled rows dropped",
        "data.csv: 2 rows with an empty text dropped",
    ]


def test_numbers_in_a_json_array_stay_as_written(load, write):
    assert load(write('[{"text": 1.10, "label": 1.0}]', "data.json")).test == [(0, ("1.10",), 1)]


def test_text_in_unnamed_columns_is_ignored_and_counted(load, write):
    content = 'v1,v2,,,\nham,Hello,,,\nspam,Win £5, PO Box 1," now",\nham,Bye\n'.encode("latin-1")
    dataset = load(write(content), text_columns=("v2",), label_column="v1", encoding="latin-1")
    assert sorted(dataset.test) == [(0, ("Hello",), 0), (1, ("Win £5",), 1), (2, ("Bye",), 0)]
    assert dataset.notes == ["data.csv: text in unnamed columns ignored in 1 row"]


def test_a_quoted_tsv_text_does_not_spill_into_unnamed_columns(load, write):
    dataset = load(write(delimited([["a\tb\tc\nd", 0, ""]], header=("text", "label", ""), delimiter="\t")))
    assert dataset.test == [(0, ("a\tb\tc\nd",), 0)]


@pytest.mark.parametrize("name", ["plain.csv", "plain.jsonl", "array.json"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-16"), ("\ufeff", "utf-16-be"), ("\ufeff", "UTF8"), ("", "gb18030")]
)
def test_a_named_encoding(load, write, name, mark, encoding):
    content = (mark + SAME_CONTENT[name]).encode(encoding)
    assert sorted(load(write(content, name), encoding=encoding).test) == EXPECTED
    assert sorted(load(write(gzip.compress(content), f"{name}.gz"), encoding=encoding).test) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "utf-16"])
def test_the_wrong_encoding_is_refused_with_the_option(load, write, encoding):
    message = f"not {encoding.upper()} text .* --encoding NAME .encoding in a grid file"
    with pytest.raises(BenchError, match=message):
        load(write("text,label\ncafé,0\n".encode("cp1252")), encoding=encoding)


REFUSED = {
    "long-row.csv": ("text,label\nok,0\ngood, really,1\n", "line 3: 3 cells where the header has 2"),
    "short-row.tsv": ("text\tlabel\nok\t0\nalone\n", "line 3: 1 cell where"),
    "quote.csv": ('text,label\n"open,0\nnext,1\n', "line 2: a stray or unclosed quote"),
    "ambiguous.tsv": ('text\tlabel\n"one\ttwo\nthree"\t0\n', "line 3: this is either a row or part"),
    "column.csv": ("Title\nreview;label\na;0\n", "no column 'text' .found: 'review', 'label'"),
    "column.jsonl": ('{"review": "a", "label": 0}\n', "no column 'text' .found: 'review', 'label'"),
    "twice.csv": ("text,text,label\na,b,0\n", "more than one column"),
    "empty.csv": ("\n", "is empty"),
    "header.csv": ("text,label\n", "no row with both"),
    "latin.csv": ("text,label\ncafé,0\n".encode("latin-1"), "not UTF-8"),
    "wide.csv": ("text,label\na,0\n".encode("utf-16"), "not UTF-8"),
    "long.csv": (f"text,label\nok,0\n{'a' * 50_001},1\n", "line 3: the text has 50,001 characters"),
    "huge.csv": (f"text,label\nok,0\n{'a' * 500_000},1\n", "line 3: a cell is over 50,000"),
    "broken.jsonl": ('{"text": "a", "label": 0}\n{"text": \n', "line 2: .* is not a JSON object"),
    "tokens.jsonl": ('{"text": ["a"], "label": 0}\n', "line 1: .* is not a text"),
    "half.jsonl": ('{"text": "a \\ud83d", "label": 0}\n', "line 1: the text has half a character"),
    "cut.jsonl.gz": (gzip.compress(JSON_LINES.encode())[:-12], "cannot read"),
    "fake.parquet": ("text,label\n", "as Parquet"),
    "sheet.docx": ("", "cannot tell the format"),
    "fake.xlsx": ("text,label\n", "as a workbook"),
    "fake.xls": ("text,label\n", "as a workbook"),
    "fake.ods": ("", "as a workbook"),
    "past-unnamed.csv": ("text,label,\na,0,b,c\n", "line 2: 4 cells where the header has 3"),
    "broken.json": ('[{"text": "a", "label": 0},\n{"text": }]', "not valid JSON: .*line 2 column 10"),
    "strings.json": ('[{"text": "a", "label": 0}, "b"]', "item 2: 'b' is not a JSON object"),
    "tokens.json": ('[{"text": "a", "label": 0}, {"text": [], "label": 0}]', "item 2: .* is not a text"),
    "column.json": ('[{"review": "a", "label": 0}]', "no column 'text' .found: 'review', 'label'"),
    "wrapped.json": ('{\n"data": []\n}', "line 1: .* one array of objects"),
    "empty.json": ("[]", "is empty"),
    "nothing.jsonl": ("", "is empty"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_cause(load, write, name):
    content, message = REFUSED[name]
    with pytest.raises(BenchError, match=message):
        load(write(content, name))
