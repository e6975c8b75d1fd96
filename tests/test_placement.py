import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.execution.placement import Placement, PoolSize, pool_size
from bench.jobs.hardware import Hardware

CPU = Hardware("cpu", False, False)


def gpus(count, gigabytes):
    return Hardware("gpu", True, True, count, gigabytes)


@pytest.mark.parametrize(
    ("options", "hardware", "cores", "gigabytes", "expected"),
    [
        ({}, CPU, 2, 24, PoolSize(2, 1)),
        ({}, CPU, 8, 8, PoolSize(2, 1)),
        ({}, CPU, 1, 1, PoolSize(1, 1)),
        ({}, CPU, 32, 128, PoolSize(8, 4)),
        ({}, CPU, 32, None, PoolSize(32, 1)),
        ({"workers": 3, "threads": 2}, CPU, 2, 4, PoolSize(3, 2)),
        ({}, gpus(1, 80), 16, 128, PoolSize(4, 1, 1, 0.25)),
        ({}, gpus(2, 12), 16, 128, PoolSize(2, 1, 2, 1.0)),
        ({}, gpus(8, 80), 16, None, PoolSize(16, 1, 8, 0.5)),
        ({"gpus": 1, "workers": 3}, gpus(4, 80), 16, 128, PoolSize(3, 1, 1, 0.3333)),
    ],
)
def test_the_documented_defaults(options, hardware, cores, gigabytes, expected):
    assert pool_size(Placement(**options), hardware, cores, 1000, gigabytes) == expected


@settings(derandomize=True, max_examples=100)
@given(st.integers(1, 8), st.integers(1, 200), st.integers(1, 256), st.integers(1, 99), st.integers(0, 40))
def test_workers_fit_their_gpus_and_never_outnumber_the_jobs(count, gigabytes, cores, jobs, workers):
    size = pool_size(Placement(workers=workers or None), gpus(count, gigabytes), cores, jobs)
    assert 1 <= size.workers <= min(jobs, count * int(1 / size.gpu_share))
