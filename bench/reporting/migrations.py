"""Filling in what the results of version 0.2 did not record."""

from .. import store
from ..store import TRANSFER
from . import outcomes
from .model import Results

MOSTLY = 0.5


def upgraded(results: Results) -> Results:
    _free_transfer_of_its_attacks(results)
    _infer_unguided_searches(results)
    return results


def _free_transfer_of_its_attacks(results: Results) -> None:
    """Its digest covered the attacks as well as the surrogate's training, so no attack could be added."""
    if transfer := results.attacks.get(TRANSFER):
        attacks = sorted(facts["digest"] for name, facts in results.attacks.items() if name != TRANSFER)
        for training in ((row.training or {}) | {"score_epochs": False} for row in results.rows):
            if store.digest([attacks, training]) == transfer["digest"]:
                transfer["digest"] = store.digest(training)


def _infer_unguided_searches(results: Results) -> None:
    """Only the audit says whether scores were flat. GBDA and transfer do not follow them."""
    for row in results.rows:
        is_flat = ((row.audit or {}).get("tied_share") or 0) > MOSTLY
        for attack, cell in row.cells.items():
            follows_scores = results.attacks.get(attack, {}).get("plugin") not in ("gbda", None)
            unknown = cell.outcomes["unguided"] == outcomes.UNKNOWN
            failed = cell.outcomes["outcome"][unknown] == outcomes.FAILED
            cell.outcomes["unguided"][unknown] = failed & is_flat & follows_scores
