import random

import pytest

from fuzz.request_cases import seeds, with_another_value
from fuzz.request_checks import run_case


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_fuzzers_seeds_and_their_mutations_give_plans_or_clear_errors():
    rng, cases = random.Random(0), list(seeds())
    assert sum(map(run_case, cases)) > len(cases) / 5
    mutations = (with_another_value(rng.choice(cases), rng) for _ in range(2000))
    assert sum(map(run_case, filter(None, mutations))) > 50
