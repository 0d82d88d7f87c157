import math
import random

import pytest

from tvm_triage.search.minimise import minimise


def search(size, fails):
    trials = set()

    def first_failing(candidates):
        for candidate in candidates:
            trials.add(tuple(candidate))
            if fails(set(candidate)):
                return candidate
        return None

    return minimise(range(size), first_failing), len(trials)


@pytest.mark.parametrize("size", [1, 2, 3, 10, 100, 1000, 10_000])
@pytest.mark.parametrize("planted_count", [1, 2, 4])
def test_finds_the_planted_set_in_logarithmically_many_trials(size, planted_count):
    for seed in range(5):
        planted = set(random.Random(seed).sample(range(size), min(size, planted_count)))
        found, trials = search(size, planted.issubset)
        assert set(found) == planted
        assert trials <= 2 * len(planted) * (math.log2(size) + 1)


def test_of_two_like_failures_the_earlier_is_kept():
    assert search(50, lambda nodes: 7 in nodes or 40 in nodes)[0] == [7]


def test_no_item_can_be_removed_even_if_failing_is_not_monotonic():
    for seed in range(50):

        def fails(nodes, seed=seed):
            return len(nodes) == 12 or random.Random(f"{seed}{sorted(nodes)}").random() < 0.3

        found, _ = search(12, fails)
        assert fails(set(found))
        assert len(found) == 1 or not any(fails(set(found) - {item}) for item in found)
