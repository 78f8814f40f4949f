"""Seeded random pipelines. MILLPOND_SEEDS=100:600 runs a range of seeds; each gives about 25 comparisons."""

import os

import pytest

from tests.incremental.scenario import Scenario

SEEDS = range(*map(int, os.environ.get("MILLPOND_SEEDS", "0:6").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_refresh_equals_recomputation(pond, seed, record_property):
    scenario = Scenario(pond, seed)
    try:
        scenario.play(views=5, rounds=7)
    except Exception as error:
        error.add_note(";\n".join(scenario.history))
        raise
    record_property("comparisons", scenario.comparisons)
    assert scenario.comparisons
