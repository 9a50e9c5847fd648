"""Train and dev cases that resolve after a held-out cutoff are pointed out in time, with advice that works."""

import logging

import pytest

from studies import CASES, Study, case

DEV = [
    case("in time", cutoff="2025-02-01", resolves="2025-03-01", outcome=1),
    case("late", cutoff="2025-02-01", resolves="2025-03-02", outcome=0),
]
FACT = 'Warning: 1 case in "dev" is scheduled after the first held-out cutoff, 2025-03-01.'


def warning(result):
    return "".join(note for note in result.notes if "late-training-outcome" in note)


def is_flagged(study):
    return "late-training-outcome" in study.codes(severity="warning")


@pytest.mark.parametrize("dry_run", [False, True])
def test_held_out_cases_that_come_second_draw_the_warning(dry_run):
    study = Study.init()
    assert warning(study.declare(DEV, split="dev")) == ""
    result = study.declare(CASES, dry_run=dry_run)
    assert warning(result).startswith(FACT)
    assert "Void them before any run starts" in warning(result)
    assert result.cases["late_training"] == ["late"]


def test_the_day_that_a_dry_run_names_avoids_the_warning(study):
    assert warning(study.declare(DEV, split="dev", dry_run=True)).endswith("pass --due-by 2025-03-01.")
    assert warning(study.declare(DEV, split="dev", due_by="2025-03-01")) == ""
    assert warning(study.reveal(split="dev")) == ""
    assert not is_flagged(study)


def test_the_void_that_is_advised_avoids_the_warning(study):
    study.void(study.declare(DEV, split="dev").cases["late_training"], reason="too late")
    assert warning(study.declare(DEV, split="dev")) == ""
    study.run("r", "uniform", split="dev")
    assert warning(study.reveal(split="dev")) == ""
    assert not is_flagged(study)


def test_after_a_run_no_void_is_advised(study):
    study.run("r", "uniform")
    assert "a void no longer helps: leave them unrevealed" in warning(study.declare(DEV, split="dev"))
    assert not is_flagged(study)
    study.void("late", reason="too late")
    assert warning(study.reveal(split="dev")).startswith(FACT)
    assert is_flagged(study)


def test_due_by_is_not_advised_where_it_would_not_help(study):
    undated = case("undated", cutoff="2025-03-02", resolves=None)
    said = warning(study.declare([undated], split="dev", dry_run=True))
    assert said.startswith(FACT)
    assert "--due-by" not in said
    with_held_out = [DEV[1] | {"split": "dev"}, case("E", split="test")]
    assert "on their own with --due-by" in warning(study.declare(with_held_out, dry_run=True))


def test_the_first_cutoff_is_that_of_any_unvoided_held_out_case(study):
    study.declare([case(f"earlier {day}", cutoff=f"2025-02-{day}") for day in (20, 10, 15)], split="other")
    study.void("earlier 10", reason="r")
    assert "cutoff, 2025-02-15." in warning(study.declare(DEV, split="dev"))


def test_a_reveal_announces_it_while_it_can_still_be_stopped(study, monkeypatch):
    class Interrupting(logging.Handler):
        def emit(self, record):
            raise KeyboardInterrupt(record.getMessage())

    study.declare(DEV, split="dev")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match=FACT):
        patch.setattr(logging.getLogger("ledger"), "handlers", [Interrupting()])
        study.reveal(split="dev")
    assert study.data("outcome.revealed") == []
    assert warning(study.reveal(force=True, split="test")) == ""
    assert study.reveal(split="dev").cases["late_training"] == ["late"]
    assert warning(study.reveal(split="dev")) == ""
    assert warning(study.declare([case("E")], split="next")) == ""


def test_a_sealed_day_of_resolution_shows_only_after_the_reveal(study, caplog):
    assert warning(study.declare([DEV[0] | {"resolved_on": "2025-03-09"}], split="dev")) == ""
    result = study.reveal(split="dev")
    assert caplog.messages == []
    assert 'though not scheduled to: "in time"' in warning(result)
    assert is_flagged(study)
    study.void(result.cases["late_training"], reason="too late")
    assert not is_flagged(study)
