"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import math
import time
from collections import Counter
from datetime import timedelta
from typing import Any, Self

import rich.progress
from rich.console import Console

from ..jobs.base import ModelJob, Node
from ..printing import printable

SECONDS_BETWEEN_UPDATES, SECONDS_BETWEEN_LINES = 0.2, 30
SECONDS_BEFORE_ESTIMATING, MIN_SHARE = 10, 0.02


class Progress:
    """Time remaining is estimated from the jobs' costs, leaving out those that were already stored."""

    def __init__(self, nodes: list[Node]) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.jobs, self.settled, self.worked = Counter(map(_phase, nodes)), Counter[str](), Counter[str]()
        self.cost_left, self.cost_done = dict.fromkeys(self.jobs, 0.0), dict.fromkeys(self.jobs, 0.0)
        for node in nodes:
            self.cost_left[_phase(node)] += node.cost
        status = rich.progress.TextColumn("{task.fields[status]}", markup=False)
        columns = "{task.description:<10}", rich.progress.BarColumn(20), status
        self.bars = rich.progress.Progress(
            *columns, console=self.console, disable=not self.console.is_terminal
        )
        self.tasks = {phase: self.bars.add_task(phase, total=1, status="") for phase in (*self.jobs, "all")}
        self.news: dict[Node, rich.progress.TaskID] = {}
        self.failed = 0
        self.started = self.last_line = time.monotonic()
        self.last_update = 0.0

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self.console.is_terminal:
            self.update({})
            self.bars.stop()
        ran, failed = self.worked.total(), self.failed
        stored = self.settled.total() - ran - failed
        ending = f", and {failed} could not finish." if failed else "."
        self.say(f"Ran {ran} of {self.jobs.total()} jobs; {stored} were already stored{ending}")

    def say(self, message: str) -> None:
        self.console.print(printable(message))

    def tell(self, node: Node, news: str, ends_epoch: bool) -> None:
        """A terminal has a changing line for each model in training, and a log one line for each epoch."""
        line = f"{node.name.partition(' ')[2]}: {news}"
        if not self.console.is_terminal:
            if ends_epoch:
                self.say(line)
        elif not (node.result or node.failure):
            if node not in self.news:
                self.news[node] = self.bars.add_task("", total=None, status="")
            self.bars.update(self.news[node], status=printable(line))

    def settle(self, node: Node, worked: bool) -> None:
        if node in self.news:
            self.bars.remove_task(self.news.pop(node))
        phase = _phase(node)
        self.settled[phase] += 1
        self.worked[phase] += worked
        self.failed += node.failure is not None
        self.cost_left[phase] -= node.cost
        self.cost_done[phase] += node.cost * worked

    def update(self, running: dict[Node, float]) -> None:
        now = time.monotonic()
        if running and now - self.last_update < SECONDS_BETWEEN_UPDATES:
            return
        self.last_update = now
        done, totals, counts = dict(self.cost_done), {}, []
        for node, share in running.items():
            done[_phase(node)] += node.cost * share
        for phase, jobs in self.jobs.items():
            totals[phase] = max(self.cost_done[phase] + self.cost_left[phase], 1e-6)
            counts.append(f"{self.settled[phase]}/{jobs} jobs")
            share = 1 if self.settled[phase] == jobs else done[phase] / totals[phase]
            self.bars.update(self.tasks[phase], completed=share, status=counts[-1])
        share = 1 if self.settled == self.jobs else min(1, sum(done.values()) / sum(totals.values()))
        remaining = time_left(now - self.started, share)
        self.bars.update(self.tasks["all"], completed=share, status=f"{share:.0%}{remaining}")
        if not self.console.is_terminal and now - self.last_line > SECONDS_BETWEEN_LINES:
            phases = ", ".join(f"{phase} {count}" for phase, count in zip(self.jobs, counts, strict=True))
            self.say(f"{share:.0%} done ({phases}){remaining}")
            self.last_line = now


def time_left(elapsed: float, share: float) -> str:
    """Nothing until there is enough to go by."""
    if elapsed < SECONDS_BEFORE_ESTIMATING or not MIN_SHARE <= share < 1:
        return ""
    return f", about {timedelta(seconds=math.ceil(elapsed * (1 - share) / share))} left"


def _phase(node: Node) -> str:
    return "training" if isinstance(node.job, ModelJob) else "attacking"
