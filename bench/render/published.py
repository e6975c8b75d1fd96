"""The figures of the Subspace Defense paper, beside ours."""

import csv
from functools import cache
from importlib.resources import files

from ..metrics.ranking import Board
from ..metrics.scores import NOT_RUN
from ..records.loaded import Results
from .content import NOTHING, Section, Table, accuracy, number, upper_limit
from .setup_notes import protocol_name

OUR_DATASET = {"agnews": "ag_news"}
OUR_ATTACK = {"bertattack": "textfooler-loose", "unstated": "textfooler"}
NOTES = {
    "1": ["Our textfooler-loose stands beside the column that the paper labels bertattack."],
    "3": ["The paper gives subspace on sst2 as 43.6 here and as 46.3 in its Table 1."],
    "4": ["The paper does not state this table's attack. Ours is textfooler."],
}


@cache
def paper_entries(table: int) -> list[dict[str, str]]:
    with files(__package__).joinpath("published.csv").open(encoding="utf-8") as stream:
        return [entry for entry in csv.DictReader(stream) if entry["table"] == str(table)]


def published_section(results: Results, boards: list[Board]) -> Section:
    boards = [board for board in boards if not board.ranked_at]
    by_dataset = {board.dataset: board for board in boards}
    section = Section("Published figures", details=[_setup_table(results, boards)])
    for name in results.published_tables:
        table = _paper_table(str(name), paper_entries(name), by_dataset)
        if table.rows:
            section.details.append(table)
        else:
            section.notes.append(
                f"Table {name} of the paper has no dataset, row and attack in common with this run."
            )
    return section


def _paper_table(name: str, entries: list[dict[str, str]], boards: dict[str, Board]) -> Table:
    with_queries = any(entry["queries"] for entry in entries)
    rows = []
    for entry in entries:
        board = boards.get(OUR_DATASET.get(entry["dataset"], entry["dataset"]))
        attack = OUR_ATTACK.get(entry["attack"], entry["attack"])
        if not board or attack not in board.attacks or entry["defense"] not in board.scores:
            continue
        defense = board.scores[entry["defense"]]
        score = defense.attacks[attack]
        if score.status != NOT_RUN:
            row = [board.dataset, defense.name, attack, accuracy(defense.clean), entry["clean"]]
            row += [accuracy(score.accuracy, upper_limit(score.at_most, score.status)), entry["aua"]]
            queries = [number(score.details["queries"], missing=NOTHING), entry["queries"]]
            rows.append(row + queries * with_queries)
    measures = ["Clean", "Under attack"] + ["Queries"] * with_queries
    columns = ["Dataset", "Defense", "Attack", *(f"{m}, {of}" for m in measures for of in ("ours", "paper"))]
    return Table(f"Table {name} of the Subspace Defense paper", columns, rows, 3, notes=NOTES.get(name, []))


def _setup_table(results: Results, boards: list[Board]) -> Table:
    def resource(kind: str) -> str:
        return results.resources[kind].name if kind in results.resources else "none"

    def per_dataset(values: list[str]) -> str:
        if len(set(values)) == 1:
            return values[0]
        return "; ".join(f"{board.dataset}: {value}" for board, value in zip(boards, values, strict=True))

    facts = [board.facts for board in boards]
    training = per_dataset([f"{f.train_rows or 0:,} rows" for f in facts])
    sample = per_dataset([f"{f.examples:,} examples" for f in facts])
    rows = [
        ["Base model", per_dataset([f.model.name if f.model else "none" for f in facts]), "BERT-base"],
        ["Training data", training, "the full training set"],
        ["Attacked sample", sample, "not stated; its authors' other code takes up to 1,000"],
        ["Synonyms", resource("synonyms"), "counter-fitted vectors, 50 neighbours"],
        ["Sentence encoder", resource("encoder"), "Universal Sentence Encoder (USE)"],
        ["Limits", f"protocol {protocol_name(results)}", "each attack's own, as in the protocol literature"],
    ]
    note = (
        "Where the set-ups differ, compare the order of the rows and not the figures themselves. The paper's "
        "synonyms, encoder and limits are taken to be those of TextAttack, which it says it uses."
    )
    return Table("Differences in set-up", ["Set-up", "Ours", "Paper"], rows, 3, notes=[note])
