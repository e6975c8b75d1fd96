"""Which row of a sweep did best."""

from statistics import fmean

from ..errors import BenchError
from ..threat.withheld import WITHHELD
from .ranking import Board


def best_row(boards: list[Board], names: list[str]) -> str:
    """By the mean over one dataset's tables, then by clean accuracy. Rows of low clean accuracy are last."""
    boards = [board for board in boards if not board.threat.endswith(WITHHELD)] or boards

    def merit(name: str) -> tuple[bool, bool, float, float]:
        found = [
            board.scores[name].accuracy_under(each)
            for board in boards
            for each in ([None] if board.has_worst_case else board.measures)
        ]
        clean = boards[0].scores[name].clean
        robust = fmean(each.value if each else 0 for each in found)
        return name not in boards[0].inaccurate, any(found), round(robust, 9), clean.value if clean else 0

    if not merit(best := max(names, key=merit))[1]:
        raise BenchError(f"no attack gave a figure on dev by which to choose among {', '.join(names)}")
    return best
