"""The names and papers of what a report shows."""

from ..records.loaded import Results
from ..records.manifest import TRANSFER, AttackFacts, RowFacts
from ..records.shards import Credit


def display_names(results: Results) -> dict[str, str]:
    """For the rows and attacks that go by their plugin's name, the name that a paper would print."""
    titles = {plugin: credit.title for plugin, credit in _credits(results).items() if credit.title}
    names = [*(row.defense for row in results.rows), *results.attacks]
    return {name: titles[name] for name in names if name in titles} | {TRANSFER: "Transfer"}


def paper_notes(results: Results) -> list[str]:
    credits = _credits(results) | {
        f"The {name} threat model": each.credit for name, each in results.threats.items()
    }
    names_by_paper: dict[str, list[str]] = {}
    for name, credit in credits.items():
        if credit.paper:
            names_by_paper.setdefault(credit.paper, []).append(name)
    return [f"{', '.join(names)}: {paper}" for paper, names in names_by_paper.items()]


def _credits(results: Results) -> dict[str, Credit]:
    users: list[RowFacts | AttackFacts] = [*results.rows, *results.attacks.values()]
    return {each.plugin: each.credit for each in users if each.plugin and each.credit}
