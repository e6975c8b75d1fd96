"""Reading the files of earlier releases. A field that is merely new has a default in its model."""

from contextlib import suppress
from typing import Any

from .. import store
from .shards import Audit

# The code of built-in plugins that was rearranged with no change in results, and its digest in version 0.2.
# Their records still merge with the published ones. tests/test_golden.py fails if an entry is missing.
SAME_RESULTS_AS = {
    "11d69ef96ace4862e41256f7": "be5919ade3d84f0b30765b36",  # bert-attack
    "988588c0d5639a9bd2baa484": "25c6cf46b458f37f4d30a043",  # gbda
    "dbb48817a795b54877314289": "37ec1a9ecf829c3eaec01e3b",  # textbugger
    "380d3147bc7457d82649e4a2": "352337a80430bfcfc05b3c7a",  # textfooler
    "26a748e998b6a094c95652d1": "7eac1a8d405ba2dbdd2f8612",  # textfooler-loose
    "738f149a230a9e8e488e0e06": "48bbd024dd17f44b83b38733",  # finetune
    "8b06936e65e0363beb89b2b6": "8395f13659cf20f87e153335",  # freelb
    "45647afa092192e9f7194f33": "1e11153a05333cb9afe00861",  # infobert
    "fbf72f2e49db926fba1cc145": "4eed1c7a257f1b869b4cc607",  # pgd
    "894bbe73d347a3c0dc8bc944": "66f3490659976b4873a422e4",  # robustt
    "503b822301161ab652d8e9ee": "8f6468869e0772ddb528e4e5",  # subspace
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
