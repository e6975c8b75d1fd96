"""Plain-language reasons to doubt a number, or for a row's missing rank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..records import outcomes
from ..records.loaded import Results
from ..records.manifest import TRANSFER
from .ranking import Board
from .scores import COMPLETE, INAPPLICABLE, INCOMPLETE, INCONCLUSIVE, NOT_RUN, DefenseScore

MAX_SATURATED_SHARE = 0.1
MAX_TIED_SHARE = 0.25
MAX_VANISHING_SHARE = 0.25
MIN_SYNONYM_COVERAGE = 0.2
MIN_POINTS_OVER_ONE_LABEL = 5.0
MAX_OVERRULED_PERCENT = 20
MAX_NAMED = 5


class Flag(NamedTuple):
    label: str
    explanation: str


def dataset_flags(board: Board) -> list[Flag]:
    flags, coverage = [], board.facts.synonym_coverage
    if board.unjudged:
        count = f"{len(board.unjudged):,} of the {board.facts.examples:,} texts"
        effect = "They are left out of every figure." if board.can_judge else "So no attack gets a number."
        why = "The built-in threat models know only English."
        flags.append(Flag("not judged", f"Edits to {count} cannot be judged. {why} {effect}"))
    if board.can_judge and coverage is not None and coverage < MIN_SYNONYM_COVERAGE:
        explanation = (
            f"Only {coverage:.0%} of the words have a synonym, so synonym attacks have little to try "
            "and every row looks more robust than it is. The synonyms may be for other texts."
        )
        flags.append(Flag("few synonyms", explanation))
    return flags


def row_flags(results: Results, board: Board, score: DefenseScore) -> list[Flag]:
    doubts = [*_coverage(board, score), *_accuracy(results, board, score), *_training(results, score)]
    if board.threat in (seen := score.rows[0].trained_on):
        why = "It trained on most of these edits, so it has seen the test. See the withheld ones."
        doubts.append(Flag("trained on edits", why))
    elif board.ranked_at and (attack := score.rows[0].trained_against) and not seen:
        why = f"It trained on the texts of {attack}, which may have these edits, and withheld ones too."
        doubts.append(Flag("trained on attack", why))
    elif seen and not board.ranked_at:
        why = f"It trained on the edits of {' and '.join(seen)}, which these attacks may also make."
        doubts.append(Flag("trained on edits", why))
    if board.ranked_at:  # hidden scores cannot move a proof
        no_proof = "Outputs vary between calls, so nothing can be proved, and the row has no rank here."
        return doubts + [Flag("no proof", no_proof)] * score.is_random
    return [*doubts, *_masking(results, score)]


def _coverage(board: Board, score: DefenseScore) -> Iterator[Flag]:
    attacks_by_failure: dict[str, list[str]] = {}
    for attack in score.attacks_that_are(INCOMPLETE):
        attacks_by_failure.setdefault("; ".join(score.attacks[attack].failures), []).append(attack)
    if attacks_by_failure:
        causes = "; ".join(f"{', '.join(names)} ({why})" for why, names in attacks_by_failure.items())
        yield Flag("incomplete", f"Not finished: {causes}. Running the grid again retries what is missing.")
    elif not score.is_audited:
        yield Flag(
            "not audited",
            "The check for masked scores did not finish, so the row has no rank. Running the grid again "
            "retries it.",
        )
    if doubted := score.attacks_that_are(INCONCLUSIVE):
        causes = "; ".join(f"{attack} ({score.attacks[attack].failures[0]})" for attack in doubted)
        effect = "≤ marks an upper limit, which earns no rank"
        if board.ranked_at:
            effect = "the upper ends may be far too high, but what is proved still holds"
        yield Flag("inconclusive", f"No evidence of robustness comes from {causes}. So {effect}.")

    missed = [f"{attack} cannot run on this model" for attack in score.attacks_that_are(INAPPLICABLE)]
    missed += [f"{attack} was not run" for attack in score.attacks_that_are(NOT_RUN)]
    missed += [f"transfer lacks the texts of {attack}" for attack in board.untransferred(score)]
    if missed and board.can_judge:
        effect = " Its worst case is over the remaining attacks." if score.worst_case else ""
        yield Flag("fewer attacks", f"{'; '.join(missed)}.{effect}")
    for attack in score.attacks_that_are(COMPLETE):
        if (share := score.attacks[attack].details["overruled"] or 0) > MAX_OVERRULED_PERCENT:
            yield Flag(
                "overruled",
                f"The referee refused the text of {attack} on {share:.0f}% of the examples, which count as "
                "survived. An attack that kept to the limits might break them.",
            )
    for attack in score.attacks_that_are(COMPLETE, INCONCLUSIVE):
        if count := int(score.attacks[attack].has(outcomes.NOT_APPLICABLE).sum()):
            yield Flag(
                "partly applicable", f"{attack} could not run on {count:,} examples, which count as lost."
            )
    if count := score.count(outcomes.ERROR):
        failed = (each.outcomes["example_id"][each.has(outcomes.ERROR)] for each in score.attacks.values())
        ids = np.unique(np.concatenate(list(failed))).tolist()
        named = f"example{'s' * (len(ids) > 1)} {_first_few(ids)}"
        yield Flag("errors", f"An error ended {count:,} of its attacks, on {named}. They count as lost.")


def _first_few(items: Sequence[object]) -> str:
    rest = len(items) - MAX_NAMED
    return ", ".join(map(str, items[:MAX_NAMED])) + (f" and {rest:,} more" if rest > 0 else "")


def _accuracy(results: Results, board: Board, score: DefenseScore) -> Iterator[Flag]:
    if score.name in board.inaccurate:
        reference = f"that of {board.baseline}" if board.baseline else "the best"
        yield Flag(
            "low clean accuracy",
            f"Clean accuracy is more than {results.clean_margin:g} points under {reference}: no rank.",
        )
    if board.is_evasion:
        audits = [row.audit for row in score.rows if row.audit]
        if any(2 * each.false_positives > each.other_rows for each in audits):
            yield Flag(
                "flags most texts", "It also flags most rows of other classes, so its recall says little."
            )
        elif audits and not any(each.other_rows for each in audits):
            why = "The data has no other class, so a filter that flags every text would score 100%."
            yield Flag("no other rows", why)
    elif score.correct is not None and score.labels is not None and not board.facts.goal:
        one_label = 100 * np.unique(score.labels, return_counts=True)[1].max() / len(score.labels)
        # By seed, since one that collapsed raises the mean under attack, and the others hide it.
        clean, seed = min(zip(100 * score.correct.mean(1), (row.seed for row in score.rows), strict=True))
        if clean < one_label + MIN_POINTS_OVER_ONE_LABEL:
            yield Flag(
                "near one label",
                f"Clean accuracy is {clean:.1f}%{f' with seed {seed}' * (len(score.rows) > 1)}, and always "
                f"giving one label scores {one_label:.1f}% under any attack. "
                "The model may have learnt little.",
            )
    # Transfer pools the successes of every attack, so it is held against their worst case.
    direct = [
        score.attacks[name].has(outcomes.FAILED)
        for name in score.attacks_that_are(COMPLETE, INCONCLUSIVE)
        if name != TRANSFER
    ]
    transfer = score.accuracy_under(TRANSFER) if TRANSFER in score.attacks else None
    if transfer and direct and transfer.value < (left := 100 * np.logical_and.reduce(direct).mean()) - 1e-9:
        yield Flag(
            "transfer is stronger",
            f"Texts made for another model leave {transfer.value:.1f}%, and the direct attacks together "
            f"{left:.1f}%. The direct attacks are probably being misled.",
        )


def _training(results: Results, score: DefenseScore) -> Iterator[Flag]:
    if idle := list(dict.fromkeys(name for row in score.rows for name in row.without_gradient or ())):
        yield Flag(
            "untrained parameters",
            f"These are trainable, but never got a gradient: {_first_few(idle)}. "
            "Use them in the loss, or freeze them.",
        )
    if any(row.added_by_attack == 0 for row in score.rows):
        yield Flag(
            "nothing added",
            "Its training attack fooled the model on no text, so it was not trained against any.",
        )
    used = {row.trained_against for row in score.rows} - {None}
    if seen := [attack for attack in score.attacks if results.attacks[attack].plugin in used]:
        yield Flag(
            "trained on attack",
            f"It was trained against {', '.join(seen)}, so that score says little about unseen attacks.",
        )


def _masking(results: Results, score: DefenseScore) -> Iterator[Flag]:
    def highest(finding: str) -> float:
        return max(getattr(row.audit, finding, None) or 0 for row in score.rows)

    # A search on the logit margin is not affected by saturation.
    if results.protocol.rules["score"] == "probability" and highest("saturated_share") > MAX_SATURATED_SHARE:
        yield Flag(
            "saturated scores",
            f"On {highest('saturated_share'):.0%} of the clean texts 1 - p is next to 0, so the search "
            "cannot tell better edits from worse, and accuracy under attack is probably too high. The "
            "standard protocol is immune.",
        )
    if highest("gives_labels"):
        why = "The model gives no scores, so a search can only guess, and a longer one may break more."
        yield Flag("labels only", why)
    elif highest("tied_share") > MAX_TIED_SHARE:
        yield Flag(
            "tied scores",
            f"{highest('tied_share'):.0%} of one-word deletions leave the score exactly as it was. A greedy "
            "search stalls on such scores, so accuracy under attack may be too high.",
        )
    if highest("vanishing_share") > MAX_VANISHING_SHARE:
        yield Flag(
            "vanishing gradients",
            f"The loss has next to no gradient on {highest('vanishing_share'):.0%} of the clean texts, "
            "so an attack that follows it may fail on a model that is not robust.",
        )
    if bypassing := list(dict.fromkeys(n for row in score.rows for n, c in row.cells.items() if c.bypassed)):
        yield Flag(
            "gradients bypass the defense",
            f"The gradients of {', '.join(bypassing)} come from the model underneath, and not through what "
            "the defense does at inference. An attack that is adapted to it may do better.",
        )
    if highest("random"):
        yield Flag(
            "random outputs",
            "Outputs vary between calls. Noise misleads a search, so accuracy under attack may be too high.",
        )
