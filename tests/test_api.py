"""The library leaves the program that uses it as it found it."""

import gc

import pytest

from studies import Study, case

pytestmark = pytest.mark.slow


def test_the_garbage_collector_runs_on_while_the_library_works():
    seen = set()
    threshold = gc.get_threshold()
    study = Study.init(progress=lambda task, done, total: seen.add((task, gc.isenabled(), gc.get_threshold())))
    study.declare([case(f"c{n}") for n in range(2000)])
    study.verify()
    assert seen == {("Declaring", True, threshold), ("Verifying", True, threshold)}
