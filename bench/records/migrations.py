"""Reading the files of earlier releases. A field that is merely new has a default in its model."""

from contextlib import suppress
from typing import Any

from .. import store
from .shards import Audit

# The code of built-in attacks that was rearranged with no change in results, and its digest in version 0.2.
# Their records still merge with the published ones. tests/test_golden.py fails if an entry is missing.
SAME_RESULTS_AS = {
    "ee9438ff5502f20a6652879f": "be5919ade3d84f0b30765b36",  # bert-attack
    "80ae6b31f9171e6d6bff4fa6": "25c6cf46b458f37f4d30a043",  # gbda
    "dbb48817a795b54877314289": "37ec1a9ecf829c3eaec01e3b",  # textbugger
    "380d3147bc7457d82649e4a2": "352337a80430bfcfc05b3c7a",  # textfooler
    "26a748e998b6a094c95652d1": "7eac1a8d405ba2dbdd2f8612",  # textfooler-loose
}
MOSTLY = 0.5


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a manifest or a summary, in today's form."""
    with suppress(KeyError, TypeError, AttributeError):  # the model's own check says what is wrong
        attacks = content["attacks"]
        others = sorted(facts["digest"] for name, facts in attacks.items() if name != "transfer")
        for row in content["rows"]:
            row.setdefault("code", row.get("victim", {}).get("code"))
            # Transfer's digest also covered the attacks, so that none could be added to a table.
            training = row["training"] | {"score_epochs": False}
            if "transfer" in attacks and store.digest([others, training]) == attacks["transfer"]["digest"]:
                attacks["transfer"]["digest"] = store.digest(training)
    return content


def was_unguided(audit: Audit | None, attack_plugin: str | None) -> bool:
    """For failed searches that did not record it. Neither GBDA nor transfer follows scores."""
    return audit is not None and audit.tied_share > MOSTLY and attack_plugin not in ("gbda", None)
