"""What each candidate limit keeps of an unlimited run's successes, and how many of those contradict."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import bench
from bench.example import as_fields
from bench.threat.limits import Limits
from bench.threat.protocol import PROTOCOLS

CANDIDATES: dict[str, dict[str, Any]] = {
    "none": {},
    "negation kept": {"keep_negation": True},
    **{f"at most {share:.0%} of words": {"max_changed_share": share} for share in (0.5, 0.3, 0.2, 0.1)},
    **{f"cosine at least {cosine}": {"min_similarity": cosine} for cosine in (0.7, 0.8, 0.9, 0.95)},
    "standard": {
        key: getattr(PROTOCOLS["standard"], key)
        for key in ("keep_negation", "max_changed_share", "min_similarity")
    },
}


def calibrate(run_dir: Path) -> list[dict[str, Any]]:
    successes = bench.export(run_dir).query("outcome == 'success'")
    rows = []
    for name, changes in CANDIDATES.items():
        protocol = dataclasses.replace(PROTOCOLS["literature"], **changes)
        passed = []
        for record in successes.itertuples():
            limits = Limits(protocol, as_fields(record.original), (0,))
            passed.append(
                not (
                    limits.broken_by(as_fields(record.adversarial))
                    or record.similarity < (protocol.min_similarity or -1)
                )
            )
        contradicts = successes["contradicts"].astype(float)
        rows.append(
            {
                "limit": name,
                "successes kept": sum(passed),
                "contradicting, of those kept": f"{contradicts[passed].mean():.0%}",
                "of those dropped": "" if all(passed) else f"{contradicts[~np.array(passed)].mean():.0%}",
            }
        )
    return rows
