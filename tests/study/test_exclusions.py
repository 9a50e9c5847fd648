"""`declare --due-by` and `--skip-overlap` leave cases out, and count them on the record."""

import pytest

from forgery import forge
from ledger import Policy, Reading
from ledger.settings.study import DeclareSettings
from ledger.store.workspace import Workspace
from ledger.study.declare import declared
from scenes import by_code
from studies import CASES, Study, case, cli, jsonl

SKIPPING = Reading(skip_invalid=True)
BOTH = {"due_by": "2025-04-01", "skip_overlap": True}
ROUND = [
    case("new", outcome=1),
    case("again", group="g", outcome=0),
    case("far", resolves="2036-01-01", outcome=1),
    case("far again", group="g", resolves="2025-04-02"),
]


@pytest.fixture
def tuned():
    """A ledger whose group "g" is in dev."""
    study = Study.init()
    study.declare([case("old", group="g", cutoff="2025-01-01", resolves="2025-02-01")], split="dev")
    return study


def splits(study):
    return {row["id"]: row["split"] for row in study.rows("cases")}


def left_out(result):
    return {each["option"]: each["rows"] for each in result.details["file"]["left_out"]}


def test_the_refusal_of_an_overlap_names_a_way_on(tuned):
    with tuned.refuses("split-overlap", "pass --skip-overlap"):
        tuned.declare(ROUND)
    assert tuned.declare(ROUND, skip_overlap=True).cases["overlapping"] == ["again", "far again"]
    assert splits(tuned) == {"old": "dev", "new": "test", "far": "test"}


def test_both_options_are_counted_in_the_result_and_on_the_record(tuned):
    result = tuned.declare(ROUND, **BOTH)
    assert result.counts == {"declared": 1, "skipped": 0, "sealed": 1, "due_later": 2, "overlapping": 1}
    assert result.cases == {"due_later": ["far", "far again"], "overlapping": ["again"]}
    assert result.notes == [
        "--due-by left out 2 cases scheduled after 2025-04-01.",
        '--skip-overlap left out 1 case whose group is in a split of another role: "again".',
    ]
    assert tuned.audit()["files"][1]["left_out"] == [
        {"option": "due-by", "column": "resolves", "rows": 2, "by_outcome": False},
        {"option": "skip-overlap", "column": "group", "rows": 1, "by_outcome": False},
    ]
    tuned.run("r", "uniform", split="test")
    tuned.reveal(split="test")
    caveats = by_code(tuned.replay(split="test"))
    assert caveats["rows-left-out"] == 'of 4 rows read for "test", 3 were left out: 2 by --due-by, 1 by --skip-overlap'
    assert "filtered-by-outcome" not in caveats
    assert "had 3 more rows, which were left out." in str(tuned.verify(Policy(run="r")).to_dict())


@pytest.mark.slow
def test_the_commands_show_the_counts(tuned):
    done = cli("declare", jsonl("c.jsonl", ROUND), "--due-by", "2025-04-01", "--skip-overlap")
    assert done.stdout == "Cases (test 1): 1 declared, 1 sealed, 2 due later, 1 overlapping\n"
    assert "1  2 by --due-by, 1 by --skip-overlap" in cli("audit").stdout


def test_a_dry_run_counts_alike_and_writes_nothing(tuned):
    counts = tuned.declare(ROUND, dry_run=True, **BOTH).counts
    assert splits(tuned) == {"old": "dev"}
    assert counts == tuned.declare(ROUND, **BOTH).counts


def test_inside_one_file_the_first_row_of_a_new_group_decides(tuned):
    rows = [
        case("a", group="h", split="train"),
        case("b", group="h", split="dev"),
        case("c", group="h", split="train-2"),
        case("d", group="g", split="test"),
        case("e", group="g", split="dev-2"),
    ]
    assert tuned.declare(rows, skip_overlap=True).cases["overlapping"] == ["b", "d"]
    assert splits(tuned) == {"old": "dev", "a": "train", "c": "train-2", "e": "dev-2"}


def test_a_recurring_question_may_keep_its_id(tuned):
    assert tuned.declare([case("old", group="g"), case("new")], skip_overlap=True).cases["overlapping"] == ["old"]


def test_a_repeat_does_nothing_whatever_was_declared_since(tuned):
    first = tuned.declare(ROUND, **BOTH)
    tuned.declare(ROUND[1:], split="dev-2")
    before = tuned.events()
    again = tuned.declare(ROUND, **BOTH)
    assert tuned.events() == before
    assert again.counts == first.counts | {"declared": 0, "skipped": 1, "sealed": 0}
    assert left_out(again) == left_out(first)


def test_only_the_schedule_says_what_is_due(tuned):
    rows = [
        case("undated", resolves=None, outcome=1, resolved_on="2030-01-01"),
        case("overdue", outcome=1, resolved_on="2030-01-01"),
        case("early", resolves="2030-01-01", outcome=1, resolved_on="2025-03-05"),
    ]
    assert tuned.declare(rows, due_by="2025-04-01").cases["due_later"] == ["early"]


@pytest.mark.parametrize("reading", [Reading(), SKIPPING])
@pytest.mark.parametrize("cell", [{"outcome": "maybe"}, {"resolved_on": "soon"}])
def test_the_outcome_of_a_row_that_is_left_out_is_not_read(tuned, reading, cell):
    result = tuned.declare([*(row | cell for row in ROUND[1:]), ROUND[0]], reading=reading, **BOTH)
    assert left_out(result) == {"due-by": 2, "skip-overlap": 1}
    assert result.details["file"]["invalid"] == 0
    assert [data["case"] for data in tuned.data("outcome.sealed")] == ["new"]


def test_an_invalid_outcome_does_not_hand_its_group_to_another_role(tuned):
    rows = [case("a", group="h", split="dev", outcome="maybe"), case("b", group="h", split="test", outcome=1), ROUND[0]]
    assert tuned.declare(rows, skip_overlap=True, reading=SKIPPING).cases["overlapping"] == ["b"]


def test_an_error_names_its_row_in_the_file(tuned):
    with tuned.refuses("invalid-value", 'row 4, column "outcome"'):
        tuned.declare([*ROUND[1:], case("bad", outcome="maybe")], **BOTH)


def test_with_several_leads_the_record_counts_rows_and_the_result_cases(tuned):
    rows = [case("no day", resolves="soon"), *ROUND, case("bad", outcome="maybe")]
    result = tuned.declare(rows, lead_days=[14, 7], reading=Reading(map={"cutoff": ""}, skip_invalid=True), **BOTH)
    assert result.counts == {"declared": 2, "skipped": 0, "sealed": 2, "invalid": 2, "due_later": 4, "overlapping": 2}
    assert left_out(result) == {"due-by": 2, "skip-overlap": 1}
    assert list(splits(tuned)) == ["old", "new@2025-03-18", "new@2025-03-25"]


def test_splitting_by_time_comes_first(tuned):
    rows = [
        case("past", cutoff="2025-01-01", resolves="2025-02-01"),
        case("near", group="h", cutoff="2025-01-01", resolves="2025-02-01"),
        case("long", group="h", cutoff="2025-01-01", resolves="2030-01-01"),
        *ROUND,
    ]
    result = tuned.declare(rows, split_at="2025-02-15", **BOTH)
    assert splits(tuned) == {"old": "dev", "past": "train", "near": "dev-straddle", "new": "test"}
    assert 'In "dev-straddle": 1 case in groups that straddle 2025-02-15.' in result.notes


def test_leaving_out_every_case_is_an_error(tuned):
    with tuned.refuses("bad-input", "no case of rows is left.*--due-by left out 2.*--skip-overlap left out 1"):
        tuned.declare(ROUND[1:], **BOTH)


def test_files_with_rows_for_the_cases_left_out_need_skip_unknown(tuned):
    tuned.declare(ROUND, reading=Reading(map={"outcome": ""}), **BOTH)
    rows = [row | {"probability": 0.5} for row in ROUND]
    for load in (
        tuned.seal,
        lambda rows, **options: tuned.predict("r", rows, split="test", **options),
        lambda rows, **options: tuned.reveal(rows, split="test", **options),
    ):
        with tuned.refuses("unknown-case", "If it was left out, pass --skip-unknown"):
            load(rows)
        assert load(rows, reading=Reading(skip_unknown=True)).counts["unknown"] == 3


def test_a_declaration_has_the_cases_that_the_file_gives():
    study = Study.init()
    rows = [CASES[0], ROUND[2], case("bad", cutoff="soon"), case("d", split="dev", question=CASES[0]["question"])]
    study.declare(rows[:2])
    settings = DeclareSettings([*rows, case("t", split="train")], reading=SKIPPING, **BOTH)
    declaration = declared(Workspace(study.path), settings)
    assert declaration.cases == {"A": "test", "t": "train"}
    assert any('keeps 1 such case declared earlier: "far"' in note for note in declaration.result.notes)
    assert splits(study) == {"A": "test", "far": "test", "t": "train"}


@pytest.mark.parametrize("option", [{"due_by": "2025-04-01"}, {"skip_overlap": True}])
def test_format_2_has_neither_option(option):
    study = Study.init()
    study.declare(CASES, **option)
    assert study.codes() == []
    assert forge(study, lambda events: events[0]["data"].update(format=2)).codes() == ["invalid-event"]


def test_due_by_is_refused_where_it_would_choose_cases_by_their_outcome():
    """As where `resolves` is the day on which a yes came, and the deadline for a no."""
    rows = [case(f"c{n}", outcome=n % 2, resolves=f"2025-04-{n + 1:02}" if n % 2 else "2025-12-31") for n in range(20)]
    study = Study.init()
    with study.refuses("bad-input", "would choose cases by their outcome"):
        study.declare(rows, due_by="2025-04-10")
    rows[0]["resolves"] = "2025-04-05"
    assert study.declare(rows, due_by="2025-04-10").counts["declared"] == 6
