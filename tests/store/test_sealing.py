"""Before the reveal, nothing tells one outcome from another."""

import json
import os
import re
import stat
from hashlib import sha256
from pathlib import Path

import pytest

from ledger import Reading
from studies import CASES, PREDICTIONS, Study, case, cli, jsonl


def shape(text):
    """Random bytes and clock times give way to their lengths."""
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text)
    return re.sub(r"[A-Za-z0-9+/=]{32,}", lambda match: f"<{len(match[0])}>", text)


@pytest.mark.slow
def test_no_output_differs_between_two_worlds(tmp_path, monkeypatch):
    worlds = {"one": ("yes", "x", None), "two": (0.123456789012345, "a very long option indeed", "2025-03-20")}
    commands = ["log --json", "log", "show A --json", "show B", "brief A --json", "status", "replay --per-case --json"]
    commands += [
        "verify --json",
        "audit --json",
        "export cases",
        "export events",
        "export predictions",
        "export briefs",
    ]
    seen = []
    for name, (binary, option, day) in worlds.items():
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        rows = [case("A", outcome=binary), case("B", options="x|a very long option indeed", outcome=option)]
        study = Study.init()
        declared = cli("declare", jsonl("cases.jsonl", [row | {"resolved_on": day} for row in rows]))
        study.run("u", "uniform")
        study.report("page.html")
        outputs = [done.stdout + done.stderr for done in (declared, *(cli(*words.split()) for words in commands))]
        seen.append([*map(shape, [*outputs, Path("page.html").read_text()]), study.path.stat().st_size])
        assert b"0.12345" not in study.path.read_bytes()
    assert seen[0] == seen[1]


def test_the_order_of_an_outcomes_file_does_not_show():
    study = Study.init()
    study.declare([case(name) for name in "ABCD"])
    study.seal(sorted(CASES, key=lambda row: row["outcome"]))
    assert [data["case"] for data in study.data("outcome.sealed")] == list("ABCD")


def test_sealing_again_is_no_way_to_guess_an_outcome(study):
    messages = []
    for guess in (0, 1):
        with study.refuses("outcome-replaced") as caught:
            study.seal([{"id": "A", "outcome": guess}])
        messages.append(caught.value.message)
    assert messages[0] == messages[1]


def test_a_grown_file_seals_only_its_new_rows(study):
    assert study.declare([*CASES, case("E", outcome=1)]).counts == {"declared": 1, "skipped": 4, "sealed": 1}
    assert study.declare([CASES[0], case("F", outcome=1)], skip_sealed=True).counts["sealed"] == 1
    with study.refuses("outcome-replaced"):
        study.seal([CASES[0] | {"outcome": 0}, *CASES[1:]])


def test_the_commitment_is_as_documented(finished):
    sealed, revealed = finished.data("outcome.sealed")[0], finished.data("outcome.revealed")[0]
    genesis = bytes.fromhex(finished.events()[1]["prev"])
    text = (
        b"eval-ledger/outcome/v1\0"
        + genesis
        + b"\0\0\0\1A"
        + bytes.fromhex(revealed["salt"])
        + revealed["opening"].encode()
    )
    assert sha256(text).hexdigest() == sealed["commitment"]
    assert json.loads(revealed["opening"]) == {"outcome": 1.0, "resolved_on": None}


@pytest.mark.parametrize(
    "options",
    [
        {"show": ["outcome"]},
        {"tag": ["OUTCOME"]},
        {"show": ["result"], "reading": Reading(map={"outcome": "result.won"})},
    ],
)
def test_the_outcome_column_cannot_be_shown_or_tagged(study, options):
    with study.refuses("bad-input", "sealed"):
        study.declare([case("E", outcome=1, result={"won": 1})], **options)


def test_a_shown_column_that_gives_the_outcome_away_draws_a_warning(study):
    rows = [
        case(f"c{n}", outcome=n % 2, winner="ab"[n % 2], margin=n % 2 * 50 + n, city=n % 3, note=n) for n in range(20)
    ]
    notes = study.declare(rows, show=["winner", "margin", "city", "note"], dry_run=True).notes
    assert re.findall(r'column "(\w+)" gives', " ".join(notes)) == ["winner", "margin"]


def test_a_reveal_with_no_run_takes_force(study):
    with study.refuses("no-run"):
        study.reveal()
    study.void("A", reason="unclear")
    assert study.reveal(force=True).counts["revealed"] == 4


def test_a_reveal_names_what_differs_and_leaves_other_splits_alone(study):
    study.declare([case("E"), case("T", split="train")])
    study.predict("r", PREDICTIONS)
    result = study.reveal([{"id": name, "outcome": 1} for name in "ABET"], close_runs=True)
    assert result.cases["differing"] == ["B"]
    assert [study.show(name)["outcome"] for name in "BET"] == [0, 1, None]


def test_the_key_is_private_and_stays_out_of_the_ledger(finished):
    path = Path(os.environ["LEDGER_HOME"], "key.pem")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not [line for line in path.read_bytes().splitlines() if line in finished.path.read_bytes()]


@pytest.mark.parametrize(("outcomes", "warned"), [("1" * 8 + "0" * 8, True), ("10" * 8, False), ("1100", False)])
def test_rows_grouped_by_outcome_draw_a_warning(outcomes, warned):
    notes = Study.init().declare([case(f"c{n}", outcome=outcome) for n, outcome in enumerate(outcomes)]).notes
    assert any("grouped by outcome" in note for note in notes) == warned
