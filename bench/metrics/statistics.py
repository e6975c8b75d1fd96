"""Intervals and paired tests, on boolean matrices with a row per seed and a column per example.

With several seeds, the variance over examples and the variance over seeds are added, and get
Satterthwaite's degrees of freedom. Noise that belongs to both is counted twice, which errs on the safe side.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

ALPHA = 0.05


class Estimate(NamedTuple):
    """An accuracy and its 95% interval, in percent."""

    value: float
    low: float
    high: float
    spread: float | None = None  # the standard deviation over seeds


class Difference(NamedTuple):
    """A lead and its 95% interval, in points, with the two-sided p-value for no lead at all."""

    value: float
    low: float
    high: float
    p: float

    @property
    def is_tie(self) -> bool:
        return self.p >= ALPHA


class _Variance(NamedTuple):
    value: float
    freedom: float


def estimate(hits: np.ndarray) -> Estimate:
    """Wilson's interval. With several seeds, it is taken at the sample size that has the same variance."""
    value, spread = 100 * int(hits.sum()) / hits.size, None
    if len(hits) == 1:
        low, high = stats.binomtest(int(hits.sum()), hits.size).proportion_ci(1 - ALPHA, "wilson")
    else:
        spread = 100 * float(hits.mean(axis=1).std(ddof=1))
        low, high = _interval_over_seeds(hits)
    return Estimate(value, min(value, max(0.0, 100 * low)), max(value, min(100.0, 100 * high)), spread)


def _interval_over_seeds(hits: np.ndarray) -> np.ndarray:
    """The roots of Wilson's equation, since scipy takes neither a fractional size nor a t quantile."""
    share, size, quantile = hits.mean(), hits.shape[1], special.ndtri(1 - ALPHA / 2)
    variance = _total([_variance_of_mean(hits.mean(axis=axis)) for axis in (1, 0)])
    if variance.value > 0:
        size, quantile = (
            min(size, share * (1 - share) / variance.value),
            special.stdtrit(variance.freedom, 1 - ALPHA / 2),
        )
    weight = quantile**2 / size
    return np.sort(np.roots([1 + weight, -2 * share - weight, share**2]))


def mean_estimate(parts: Sequence[Estimate]) -> Estimate:
    """The mean of independent accuracies, whose distances to each bound add as squares."""
    value = sum(part.value for part in parts) / len(parts)
    below = math.hypot(*(part.value - part.low for part in parts)) / len(parts)
    above = math.hypot(*(part.high - part.value for part in parts)) / len(parts)
    return Estimate(value, value - below, value + above)


def paired(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Difference:
    """The mean lead of one row over another, given one pair of matrices per dataset."""
    value = sum(float(first.mean() - second.mean()) for first, second in pairs) / len(pairs)
    variances = []
    for first, second in pairs:
        by_example = first.mean(axis=0) - second.mean(axis=0)
        variances += [_variance_of_mean(by_example), *_seed_variances(first, second)]
    variance = _total(variances)
    is_one_seed = len(pairs) == 1 and all(len(hits) == 1 for hits in pairs[0])
    # Where every example and seed says the same, only their number is evidence.
    if is_one_seed or variance.value == 0:
        low, high, p = _discordant(*(np.concatenate([pair[side][0] for pair in pairs]) for side in (0, 1)))
    else:
        error = math.sqrt(variance.value) / len(pairs)
        reach = error * float(special.stdtrit(variance.freedom, 1 - ALPHA / 2))
        low, high = value - reach, value + reach
        p = float(2 * special.stdtr(variance.freedom, -abs(value) / error))
    return Difference(100 * value, 100 * max(-1, min(low, value)), 100 * min(1, max(high, value)), p)


def corrected(differences: Sequence[Difference]) -> list[Difference]:
    """Their p-values are corrected together. Each interval still stands for itself."""
    p_values = holm([each.p for each in differences])
    return [each._replace(p=p) for each, p in zip(differences, p_values, strict=True)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction for the number of comparisons."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, value) for value in corrected.tolist()]


def _discordant(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Bonett and Price's interval, which has a width even if no example differs, and McNemar's exact p."""
    wins, losses, size = int((first & ~second).sum()), int((second & ~first).sum()), len(first) + 2
    middle = (wins - losses) / size
    reach = float(special.ndtri(1 - ALPHA / 2)) * math.sqrt(((wins + losses + 2) / size - middle**2) / size)
    p = float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
    return middle - reach, middle + reach, p


def _seed_variances(first: np.ndarray, second: np.ndarray) -> list[_Variance]:
    """Seeds are not paired: the same number does not give two defenses the same luck."""
    known = [_variance_of_mean(hits.mean(axis=1)) for hits in (first, second) if len(hits) > 1]
    if len(known) == 1:  # the row with one seed is taken to vary as much as the other
        return [_Variance(known[0].value * (len(first) + len(second)), known[0].freedom)]
    return known


def _variance_of_mean(values: np.ndarray) -> _Variance:
    if np.ptp(values) == 0:  # also spares a lone value, and rounding error among equal ones
        return _Variance(0.0, 1)
    return _Variance(float(values.var(ddof=1)) / len(values), len(values) - 1)


def _total(parts: Sequence[_Variance]) -> _Variance:
    value = sum(part.value for part in parts)
    return _Variance(value, value**2 / sum(part.value**2 / part.freedom for part in parts) if value else 1)
