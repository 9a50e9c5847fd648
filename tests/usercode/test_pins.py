"""A record that `partial` fixes is pinned as the released program pinned it, so that its open runs resume."""

from argparse import Namespace
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from ledger import Prediction
from ledger.usercode.loading import data_pin


@dataclass
class Settings:
    k: int = 3
    model: str | None = None


class Model(BaseModel):
    k: int = 3
    model: str | None = None


@pytest.mark.parametrize("record", [Settings(), Model(), Namespace(k=3, model=None)])
def test_a_record_is_pinned_by_its_fields(record):
    assert data_pin([("settings", record)]) == "[37407c25f721]"


def test_a_prediction_is_pinned_without_its_unset_fields():
    assert data_pin([("settings", Prediction(0.5))]) == "[c52b02da2145]"
