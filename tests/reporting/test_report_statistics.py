import itertools
import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bench.metrics.statistics import estimate, holm, mean_estimate, paired

quick = settings(max_examples=60, derandomize=True, deadline=None)


@quick
@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_one_seed_gives_wilsons_interval(hits):
    found, share, z = (
        estimate(np.array([hits])),
        statistics.mean(hits),
        statistics.NormalDist().inv_cdf(0.975),
    )
    for bound in found.low / 100, found.high / 100:  # each is where the score test just rejects
        assert (share - bound) ** 2 == pytest.approx(z**2 * bound * (1 - bound) / len(hits), abs=1e-9)
    assert found.low < found.high
    assert found.spread is None


@quick
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=200))
def test_one_seed_gives_the_exact_mcnemar_test(pairs):
    first, second = np.array(pairs).T
    wins, losses = (first & ~second).sum(), (second & ~first).sum()
    count = int(wins + losses)
    expected = min(1, 2 * sum(math.comb(count, k) for k in range(min(wins, losses) + 1)) / 2**count)
    assert paired([(first[None], second[None])]).p == pytest.approx(expected)


def test_seeds_that_agree_in_a_large_sample_give_the_interval_of_one():
    hits = np.arange(5000)[None] % 5 == 0
    assert estimate(np.tile(hits, (3, 1)))[:3] == pytest.approx(estimate(hits)[:3], abs=1e-3)


def test_seeds_that_agree_leave_the_paired_t_test_over_examples():
    first, second = np.random.default_rng(0).random((2, 80)) < [[0.6], [0.4]]
    expected = stats.ttest_rel(100.0 * first, 100.0 * second)
    found = paired([(np.tile(first, (3, 1)), np.tile(second, (2, 1)))])
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.parametrize(("size", "wins", "losses"), [(30, 0.1, 0.02), (60, 0.02, 0.02), (100, 0.3, 0.1)])
def test_the_interval_of_a_lead_covers_it(size, wins, losses):
    """Summed over every table of wins and losses, by its probability."""
    covered, places = 0.0, np.arange(size)[None]
    for won, lost in itertools.product(range(size // 2 + 1), repeat=2):
        if (
            chance := stats.multinomial.pmf(
                [won, lost, size - won - lost], size, [wins, losses, 1 - wins - losses]
            )
        ) > 1e-6:
            lead = paired([(places < won, places >= size - lost)])
            assert lead.low < lead.high and lead.value == pytest.approx(100 * (won - lost) / size)
            covered += chance * (lead.low <= 100 * (wins - losses) <= lead.high)
    assert covered > 0.94


def test_a_lead_over_four_like_datasets_has_half_the_interval():
    pair = tuple(np.random.default_rng(3).random((2, 1, 4000)) < [[[0.6]], [[0.5]]])
    one, four = paired([pair]), paired([pair] * 4)
    assert four.value == pytest.approx(one.value)
    assert four.high - four.low == pytest.approx((one.high - one.low) / 2, rel=0.01)


def test_several_seeds_join_welchs_test_over_seeds_and_the_paired_test_over_examples():
    random = np.random.default_rng(1)
    first, second = random.random((3, 90)) < 0.6, random.random((4, 90)) < 0.45
    seeds = stats.ttest_ind(first.mean(axis=1), second.mean(axis=1), equal_var=False)
    examples = stats.ttest_rel(first.mean(axis=0), second.mean(axis=0))
    a, b = seeds.statistic**2, examples.statistic**2
    expected = stats.f.sf(a * b / (a + b), 1, (a + b) ** 2 / (a**2 / examples.df + b**2 / seeds.df))
    assert paired([(first, second)]).p == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [(3, 3), (3, 1)])
def test_luck_with_seeds_is_not_taken_for_a_better_method(seeds):
    random = np.random.default_rng(2)
    false_alarms = covered = 0
    for _ in range(400):
        ease = random.normal(size=300)
        first, second = (
            ease + random.normal(0, 0.2, (count, 1)) + random.normal(0, 0.7, (count, 300)) > 0
            for count in seeds
        )
        false_alarms += paired([(first, second)]).p < 0.05
        covered += estimate(first).low <= 50 <= estimate(first).high
    assert false_alarms / 400 < 0.09
    assert covered / 400 > 0.92


@quick
@given(st.integers(2, 4), st.integers(1, 30), st.floats(0, 1), st.integers(0, 99))
def test_more_seeds_never_narrow_the_interval_past_the_sample(seeds, examples, share, seed):
    hits = np.random.default_rng(seed).random((seeds, examples)) < share
    found, pooled = estimate(hits), estimate(hits.reshape(1, -1))
    assert 0 <= found.low <= pooled.low + 1e-9 and pooled.high - 1e-9 <= found.high <= 100
    assert found.spread == pytest.approx(100 * statistics.stdev(hits.mean(axis=1).tolist()), abs=1e-9)
    assert paired([(hits, hits)]).p == 1


def test_two_examples_prove_nothing_however_many_seeds_agree():
    assert paired([(np.ones((5, 2), bool), np.zeros((5, 2), bool))]).p == 0.5


def test_holm_steps_down():
    assert holm([0.04, 0.01, 0.03, 0.6, 0.005]) == pytest.approx([0.09, 0.04, 0.09, 0.6, 0.025])
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []


def test_the_mean_of_four_datasets_has_half_the_interval():
    one = estimate(np.array([[True, False] * 50]))
    assert mean_estimate([one] * 4).high - 50 == pytest.approx((one.high - 50) / 2)
