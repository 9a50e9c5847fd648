"""Views keep few events in memory. They read them again, and must get the very bytes that were verified."""

import pytest

from forgery import forge, tamper
from ledger import Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.replay import replay
from ledger.views.tables import prediction_rows
from studies import CASES, Study


def test_an_event_that_changes_after_it_was_verified_is_refused(finished):
    with Store(finished.path) as store:
        verified = replay(store, {}, None).sound()
        assert len(list(prediction_rows(verified))) == 4
        verified.store = Store(tamper(finished, "UPDATE events SET entry = replace(entry, ':0.9', ':0.8')").path)
        with verified.store, pytest.raises(Unverified, match="changed after it was verified"):
            list(prediction_rows(verified))


def test_an_audit_can_leave_out_the_cases(finished):
    whole = finished.audit()
    assert len(whole["cases"]) == 4
    assert finished.audit(per_case=False) == whole | {"cases": []}


def test_a_training_run_pays_for_each_time_that_it_predicts_a_case():
    study = Study.init()
    study.declare(CASES, split="train")
    study.reveal(split="train")
    with study.train("t") as training:
        training.reward(["A"], [0.5])

    def predict_thrice(events):
        for _ in range(3):
            usage = {"input": 10, "output": 1}
            events.add(
                events.at("run.started") + 1, "prediction.committed", run="t", case="A", probability=0.5, usage=usage
            )

    assert forge(study, predict_thrice).sql("SELECT input_tokens FROM runs") == [{"input_tokens": 30}]
