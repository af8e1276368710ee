"""A built-in's source is no part of a run's identity, so its results may not change unannounced."""

import json

import pytest

from tests.formats.built_ins import KEPT, built_ins, result_of

RESULTS = json.loads(KEPT.read_text())
ADVICE = "If the change is meant, raise the class's `revision` and run tests/formats/built_ins.py."


@pytest.mark.parametrize("key", RESULTS)
def test_a_built_in_computes_what_it_did(key):
    found, kept = result_of(built_ins()[key]), RESULTS[key]
    assert (found["revision"], found["weights"]) == (kept["revision"], kept["weights"]), ADVICE
    assert found["answer"] == pytest.approx(kept["answer"], abs=5e-3), ADVICE


def test_every_built_in_has_its_result():
    assert built_ins().keys() == RESULTS.keys(), "Run `python tests/formats/built_ins.py`."
