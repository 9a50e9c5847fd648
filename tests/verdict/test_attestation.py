"""A cited score as a statement, and a stranger's check of it."""

import json
import os
from copy import deepcopy
from pathlib import Path

import pytest
from pytest import approx

from forgery import forge, tamper
from ledger import InputError, Policy
from ledger.checks import ranges
from ledger.checks.registry import all_checks
from scenes import reasons, two_hundred
from statements import checked, edited, leaves, messages, stated, validate, with_each_field_changed
from studies import BRIER, CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json, write

pytestmark = pytest.mark.slow

GAPS = "missing-cases"  # the one reason for which the score of `cited` does not stand


@pytest.fixture
def cited(study):
    """The run "r" is attested against "u" in score.json. It has a gap of every kind, and others were tried."""
    study.declare([case("open"), case("early"), case("void", outcome=1), case("skipped", outcome=0)])
    study.void("early", reason="ambiguous")
    study.declare([case("Z", outcome=1)], split="other")
    study.predict("r", PREDICTIONS, split="test", primary=True, config={"temperature": 0.5})
    study.run("u", "uniform", split="test")
    study.run("dropped", "uniform", split="test", limit=1)
    study.close("dropped", abandon=True)
    study.void("void", reason="ill-posed")
    study.reveal(split="test", close_runs=True)
    study.attest("r", "score.json", against="u", ignore=GAPS)
    return study


def test_a_statement_whole(cited):
    """A released statement must be confirmed by every later release, so this one changes only with its type."""
    head = cited.checkpoint()
    counts = {"declared": 8, "voided": 2, "unresolved": 1, "scored": 5}
    assert stated() == {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": head["origin"], "digest": {"sha256": head["root"]}}],
        "predicateType": "urn:eval-ledger:score:v2",
        "predicate": {
            "size": head["size"],
            "run": "r",
            "mode": "blind",
            "primary": True,
            "agent": {"kind": "imported", "name": "imported", "config": {"temperature": 0.5}},
            "hosts": [],
            "evidence": None,
            "splits": ["test"],
            "role": "held-out",
            "where": {},
            "analysis": None,
            "chosen_afterwards": ["rival"],
            "average_over": None,
            "missing": "uniform",
            "scorer": None,
            "scores": [
                {
                    "kind": "binary",
                    "metric": "brier",
                    "custom_metric": False,
                    "value": approx((4 * BRIER + 0.25) / 5),
                    "stderr": approx(0.0507346),
                    "ci": approx([0, 0.559465899]),  # padded at 0.01 and 0.81, and clipped at 0
                    "clusters": 5,
                    "uncorrected": approx((4 * BRIER + 0.25) / 5),
                    "worst_case": approx((4 * BRIER + 4) / 8),
                    "counts": counts | {"answered": 4, "imputed": 1},
                    "against": {
                        "value": 0.25,
                        "counts": counts | {"answered": 5, "imputed": 0},
                        "uncorrected": 0.25,
                        "uniform": 0.25,
                        "difference": approx(-0.108),
                        "stderr": approx(0.0507346),
                        "ci": approx([-0.252514588, 0.309465899]),  # padded at -0.24 and 0.56
                        "p_value": 1,  # the pad takes the difference across zero
                    },
                }
            ],
            "against": {
                "run": "u",
                "mode": "blind",
                "primary": False,
                "agent": {"kind": "uniform", "name": "uniform"},
                "hosts": [],
                "evidence": None,
                "different_evidence": 0,
                "failed_searches": 0,
            },
            "other_runs": [
                {
                    "run": "dropped",
                    "split": "test",
                    "mode": "blind",
                    "state": "abandoned",
                    "predictions": 1,
                    "same_questions": True,
                }
            ],
            "other_splits": [{"split": "other", "cases": 1}],
        },
    }


def test_the_manual_names_every_field(cited):
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    fields = {key for path, _ in leaves(stated()["predicate"]) for key in path[:3] if isinstance(key, str)}
    assert {name for name in fields if f"`{name}`" not in page} == {"temperature"}


def version_1(study):
    """The statement of `cited` in version 1. It has plain t intervals, and its worst case leaves out the early void."""
    head = study.checkpoint()
    counts = {"declared": 8, "voided": 2, "unresolved": 1, "scored": 5}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": head["origin"], "digest": {"sha256": head["root"]}}],
        "predicateType": "urn:eval-ledger:score:v1",
        "predicate": {
            "size": head["size"],
            "run": "r",
            "mode": "blind",
            "primary": True,
            "agent": {"kind": "imported", "name": "imported", "config": {"temperature": 0.5}},
            "evidence": None,
            "splits": ["test"],
            "role": "held-out",
            "average_over": None,
            "missing": "uniform",
            "scorer": None,
            "scores": [
                {
                    "kind": "binary",
                    "metric": "brier",
                    "custom_metric": False,
                    "value": (4 * BRIER + 0.25) / 5,
                    "stderr": 0.05073460357586,
                    "ci": [0.001138158238, 0.282861841762],
                    "clusters": 5,
                    "uncorrected": (4 * BRIER + 0.25) / 5,
                    "worst_case": (4 * BRIER + 3) / 7,
                    "counts": counts | {"answered": 4, "imputed": 1},
                    "against": {
                        "value": 0.25,
                        "counts": counts | {"answered": 5, "imputed": 0},
                        "uncorrected": 0.25,
                        "uniform": 0.25,
                        "difference": -0.108,
                        "stderr": 0.05073460357586,
                        "ci": [-0.248861841762, 0.032861841762],
                        "p_value": 0.1003517721930,
                    },
                }
            ],
            "against": {
                "run": "u",
                "mode": "blind",
                "primary": False,
                "agent": {"kind": "uniform", "name": "uniform"},
                "evidence": None,
                "different_evidence": 0,
                "failed_searches": 0,
                "caveats": [],
            },
            "other_runs": [
                {
                    "run": "dropped",
                    "split": "test",
                    "mode": "blind",
                    "state": "abandoned",
                    "predictions": 1,
                    "same_questions": True,
                }
            ],
            "other_splits": [{"split": "other", "cases": 1}],
            "caveats": [
                {"code": "early-void", "severity": "warning", "cases": 1},
                {"code": "late-void", "severity": "warning", "cases": 1},
                {"code": "outside-information", "severity": "warning", "cases": None},
                {"code": "unrun-split", "severity": "warning", "cases": 1},
                {"code": "no-answer", "severity": "note", "cases": None},
                {"code": "no-outcome", "severity": "note", "cases": 1},
            ],
        },
    }


def test_a_statement_of_version_1_is_still_confirmed(cited):
    verification = checked(cited, version_1(cited), ignore=GAPS)
    assert verification.ok
    assert verification.attestation["confirmed"]
    assert "(95% interval 0.001138 to 0.2829)" in verification.attestation["sentence"]


@pytest.mark.parametrize("caveats", [[], [{"code": "made-up", "severity": "dire", "cases": 99}], ["all is well"]])
def test_the_caveats_of_version_1_are_skipped_and_found_afresh(cited, caveats):
    statement = version_1(cited)
    statement["predicate"]["caveats"] = statement["predicate"]["against"]["caveats"] = caveats
    verification = checked(cited, statement, ignore=GAPS)
    assert verification.ok
    assert "voids after a run or a reveal took out 1 case" in verification.attestation["sentence"]


def test_changing_any_other_field_of_version_1_fails_and_names_it(cited):
    changes = [(name, each) for name, each in with_each_field_changed(version_1(cited)) if "caveats" not in name]
    changes = [(name, each) for name, each in changes if name.startswith("predicate.")]
    assert len(changes) > 50
    for name, statement in changes:
        verification = checked(cited, statement, ignore=GAPS)
        assert not verification.ok, name
        assert name.removesuffix("[0]") in " ".join(messages(verification)), name


def test_neither_version_is_confirmed_with_the_formulas_of_the_other(cited):
    first, second = version_1(cited), stated()
    for name in ("ci", "worst_case"):
        for statement, other in ((first, second), (second, first)):
            figure = {name: other["predicate"]["scores"][0][name]}
            mixed = deepcopy(statement)
            mixed["predicate"]["scores"][0] |= figure
            assert messages(checked(cited, mixed, ignore=GAPS))[0].startswith(f"predicate.scores[0].{name}")


def test_a_change_to_a_heuristic_does_not_fail_a_statement(monkeypatch):
    shape = {"kind": "numeric", "low": 0, "high": 10, "levels": [0.5], "quantiles": {"0.5": 5}}
    rows = [case(f"c{n}", outcome=outcome, **shape) for n, outcome in enumerate((4, 7, 2, 6, 3, 8))]
    study = Study.init()
    study.declare(rows)
    study.predict("r", rows)
    study.reveal()
    assert "all but zero" not in study.attest("r", "score.json").details["sentence"]
    monkeypatch.setattr(ranges, "_NEAR_ZERO", 1)
    verification = checked(study)
    assert verification.ok
    assert "the score of 6 cases is all but zero" in verification.attestation["sentence"]


def test_the_sentence_says_what_the_score_leaves_out(cited):
    head = cited.checkpoint()
    sentence = cli("attest", "r", "--against", "u", "-o", "again.json", "--ignore", GAPS).stdout.strip()
    assert sentence.split("; ") == [
        'Run "r" (imported predictions, config {"temperature": 0.5}) has a Brier score of 0.1420 '
        '(95% interval 0.000 to 0.5595) on 5 held-out cases in "test", predicted before the recorded reveal',
        'it is not shown to differ from "u" (agent "uniform") at 0.2500 '
        "(paired difference -0.1080, 95% interval -0.2525 to 0.3095)",
        'of 8 declared cases, "r" has 1 unresolved and left out, 2 voided and left out, '
        "1 unanswered and counted as uniform (worst case 0.5575)",
        "the interval rests on only 5 clusters",
        "the rival was chosen afterwards",
        '1 other run besides these two took on these cases, and "r" was named the only primary run before the reveal',
        "the score leaves out 1 held-out split, with 1 case and 0 runs",
        "voids after a run or a reveal took out 1 case",
        "voids before any run took out 1 case",
        "without waivers, the score fails verification (missing-cases) "
        f"(ledger {head['origin']}, {head['size']} events, root {head['root']}).",
    ]
    assert "(95\\% interval" in cli("attest", "r", "-o", "tex.json", "--format", "latex", "--ignore", GAPS).stdout
    assert sentence in cli("verify", "--attestation", "score.json", "--ignore", GAPS, "--details").stdout
    assert Path("again.json").read_bytes() == Path("score.json").read_bytes()


def test_every_caveat_that_a_statement_can_have_is_in_its_sentence():
    with_figures = {"averaged", "no-outcome", "no-answer", "given-away", "other-runs", "other-splits", "weak-baseline"}
    by_the_level = {"outside-information", "unsealed-outcome", "sandbox-unchecked"}
    not_about_the_figure = {"lookup-changed", "evidence-unreadable", "older-formula", "reused-replies"}
    without_a_clause = {each.code for each in all_checks() if each.clause is None}
    assert without_a_clause == with_figures | by_the_level | not_about_the_figure


def test_it_needs_no_key_and_changes_nothing(cited):
    before = cited.path.read_bytes()
    cli("attest", "r", "-o", "score.json", "--ignore", GAPS, env={"LEDGER_HOME": "nowhere"})
    assert not Path("nowhere").exists()
    assert cited.path.read_bytes() == before


def test_in_totos_own_library_accepts_it_and_may_write_it_again(cited):
    assert checked(cited, validate(Path("score.json").read_text("utf-8")), ignore=GAPS).ok
    with pytest.raises(ValueError, match="subject"):
        validate(json.dumps(stated() | {"subject": []}))


def test_changing_any_field_fails_and_names_it(cited):
    assert checked(cited, ignore=GAPS).ok
    changes = list(with_each_field_changed(stated()))
    assert len(changes) > 60
    for name, statement in changes:
        if name in ("_type", "predicateType"):
            with pytest.raises(InputError, match="not an attestation"):
                checked(cited, statement)
            continue
        verdict = checked(cited, statement, ignore=GAPS)
        assert not verdict.ok, name
        assert verdict.attestation["sentence"] is None, name
        assert name.removesuffix("[0]") in " ".join(messages(verdict)), name


def test_a_field_that_is_dropped_or_added_fails(cited):
    for path in (("hosts",), ("other_runs", 0), ("other_splits",), ("scores", 0, "worst_case"), ("against",)):
        assert messages(checked(cited, edited(stated(), ("predicate", *path), lambda inner, key: inner.pop(key))))
    for path in (("headline",), ("predicate", "headline"), ("subject", 0, "digest", "headline")):
        added = edited(stated(), path, lambda inner, key: inner.update({key: "0.01"}))
        assert 'headline is "0.01" in the attestation, but absent' in messages(checked(cited, added))[0]
    with_caveats = edited(stated(), ("predicate", "caveats"), lambda inner, key: inner.update({key: []}))
    assert "caveats is [] in the attestation, but absent" in messages(checked(cited, with_caveats))[0]
    true_for_one = edited(stated(), ("predicate", "scores", 0, "counts"), lambda s, key: s[key].update(imputed=True))
    assert messages(checked(cited, true_for_one))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"value": 0.14', '"value": 0.01, "value": 0.14'),
        lambda text: text.replace('"clusters": 5', '"clusters": NaN'),
        lambda text: text.replace('"clusters": 5', f'"clusters": {10**400}'),
        lambda text: text.replace('"size": ', '"size": "many", "was": '),
        lambda text: json.dumps({"payloadType": "application/vnd.in-toto+json", "payload": "e30="}),
        lambda text: text + " " * (32 << 20),
    ],
)
def test_a_file_that_is_no_statement_is_refused(cited, spoil):
    write("score.json", spoil(Path("score.json").read_text("utf-8")))
    assert "score.json is not an attestation" in cli("verify", "--attestation", "score.json", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_statement_may_be_saved_again_on_windows(cited, encoding):
    text = json.dumps(stated(), indent=4, sort_keys=True).replace("\n", "\r\n")
    Path("score.json").write_bytes(text.encode(encoding))
    assert checked(cited).attestation["confirmed"]


def test_the_ledger_must_extend_its_root(cited):
    def reword(events):
        events.data("case.voided")["reason"] = "another"

    other = Study.init("other.db")
    shorter = forge(cited, lambda events: events.pop(), name="shorter.db")
    for study, field in ((forge(cited, reword), "digest.sha256"), (shorter, "predicate.size"), (other, "[0].name")):
        assert field in messages(checked(study))[0]
    damaged = checked(tamper(cited, "UPDATE events SET entry = entry || ' ' WHERE seq = 3"))
    assert (damaged.ok, damaged.attestation["confirmed"]) == (False, False)


def test_it_anchors_nothing(cited):
    verdict = checked(cited, ignore=GAPS)
    assert verdict.ok
    assert verdict.claims["anchored"].status == "unproved"
    assert not checked(cited, ignore=GAPS, require=["anchored"]).ok


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (lambda study: study.reveal([{"id": "open", "outcome": 1}], split="test"), "1 reveal changed"),
        (lambda study: study.correct([{"id": "A", "outcome": 0}], reason="r"), "1 correction changed"),
        (lambda study: study.void("A", reason="r"), "1 void changed"),
    ],
)
def test_later_events_that_change_the_result_make_it_stale(cited, later, said):
    later(cited)
    (now,) = (row["value"] for row in cited.compare("r", "u")["leaderboard"] if row["run"] == "r")
    verification = checked(cited, ignore=GAPS)
    (message,) = messages(verification, "attestation-stale")
    assert verification.attestation["confirmed"]
    assert verification.attestation["stale"]
    assert f"{said} the binary score from 0.1420 to {now:#.4g}" in message
    assert list(reasons(verification.to_dict())) == ["attestation-stale"]
    assert "but is stale" in cli("verify", "--attestation", "score.json", "--ignore", GAPS, status=1).stdout
    assert checked(cited, ignore=[GAPS, "attestation-stale"]).ok


def test_later_events_that_leave_the_result_alone_do_not(cited):
    cited.predict("r", [{"id": "Z", "probability": 0}], split="other", config={"temperature": 0.5})
    cited.reveal(split="other")
    cited.score()
    words = "verify", "--attestation", "score.json", "--ignore", GAPS
    assert list(reasons(cli_json(*words, status=1))) == ["partial-score"]  # the run now has a second split
    said = cli(*words, "--allow", "any-split", "--details").stdout
    assert "stale" not in said
    assert 'started later: "r" on "other"' in said


def test_the_claims_are_about_the_attested_run(finished):
    finished.predict("peeked", [row | {"probability": row["outcome"]} for row in CASES], unblinded=True)
    assert "predicted unblinded" in finished.attest("peeked", "score.json", allow="unblinded").details["sentence"]
    assert (finished.claim("order"), checked(finished).claims["order"].status) == ("proved", "unproved")

    finished.declare([case("Z", outcome=1)], split="dev")
    finished.reveal(split="dev")
    finished.predict("r", [{"id": "Z", "probability": 1}], split="dev")
    attested = finished.attest("r", "score.json", split="dev", allow="any-split,unblinded")
    assert "on 1 dev case" in attested.details["sentence"]
    assert checked(finished).claims["order"].status == "unproved"


def test_a_mean_has_the_caveats_of_its_runs_and_a_rival_its_own():
    rows = two_hundred()
    late = [row | {"made_at": "2025-05-01T00:00:00Z"} for row in rows]
    study = Study.init()
    study.declare(rows)
    study.predict("r", late)
    study.predict("bad", [row | {"probability": 1 - row["outcome"]} for row in late])
    study.run("mean", "mean:r")
    study.run("u", "uniform")
    study.predict("half", rows[:100])
    study.reveal(close_runs=True)

    def sentence(run, **options):
        return study.attest(run, "score.json", allow="not-primary", **options).details["sentence"]

    caveat = "a forecast that was made after the cutoff day counts for 200 cases"
    assert caveat in sentence("mean", ignore="late-forecast")
    against_bad = sentence("u", against="bad")
    assert 'better than "bad"' in against_bad
    assert f'for "bad", {caveat}' in against_bad
    assert against_bad.count(caveat) == 1
    assert '"bad" is itself worse than uniform answers, at 0.2500' in against_bad
    against_half = sentence("u", against="half")
    assert '"half" left 100 of those cases unanswered' in against_half
    assert "worse than uniform" not in against_half
    assert 'it is worse than "u"' in sentence("bad", against="u", ignore="late-forecast")


def clauses(study, run="r", **options):
    return study.attest(run, "score.json", **options).details["sentence"].partition(" (ledger ")[0].split("; ")


def test_attempts_on_copies_of_the_questions_are_counted(study):
    for split in ("second", "third"):
        study.declare([row | {"id": f"{split}-{row['id']}"} for row in CASES], split=split)
    for split in ("test", "second", "third"):
        study.run("r", lambda brief: 0.5, split=split, primary=True)
    for split in ("test", "second", "third"):
        study.reveal(split=split)
    waivers = "not-primary,any-split"
    said = clauses(study, split="test", allow=waivers)
    tried = "other splits with these questions were run 2 times"
    assert f'{tried}, and "r" was not named the only primary run before the reveal' in said
    assert 'the score leaves out 2 held-out splits, with 8 cases and 1 run, including "r" itself' in said
    assert not stated()["predicate"]["primary"]
    assert not checked(study).ok
    assert checked(study, allow=waivers).ok
    assert "named the only primary run" not in " ".join(clauses(study))
    assert stated()["predicate"]["primary"]


def test_the_better_of_two_runs_is_not_taken_for_the_only_one(study):
    study.predict("r", PREDICTIONS)
    study.run("other", lambda brief: 0.5)
    study.reveal()
    with study.refuses("verdict-failed", "not-primary"):
        clauses(study, against="other")
    said = clauses(study, against="other", allow="not-primary")
    assert '"r" was not named the only primary run before the reveal' in said


def test_a_corrected_score_comes_with_the_one_before(finished):
    assert "before outcomes" not in " ".join(clauses(finished))
    finished.correct([{"id": "A", "outcome": 0}, {"id": "B", "outcome": None}], reason="r")
    assert 'before outcomes were corrected, "r" scored 0.1150' in clauses(finished, max_missing=0.25)
    assert stated()["predicate"]["scores"][0]["uncorrected"] == approx(BRIER)


def test_a_correction_that_moves_only_the_rival_is_said_too(study):
    study.run("r", "uniform")
    study.predict("old", PREDICTIONS)
    study.reveal()
    study.correct([row | {"outcome": 1 - row["outcome"]} for row in CASES], reason="r")
    said = clauses(study, against="old", allow="not-primary,corrections")
    assert 'before outcomes were corrected, "r" scored 0.2500 and "old" scored 0.1150' in said


def gap(prediction, outcome):
    return abs(prediction - outcome)


def test_every_kind_is_attested_and_a_custom_metric_needs_its_function():
    study = Study.init(custom_metric=gap, worst=9)
    study.declare([*CASES, case("E", kind="custom", outcome=4), case("F", options="x|y")])
    study.predict("r", [*PREDICTIONS, {"id": "E", "prediction": 1}])
    study.reveal(close_runs=True)
    with study.refuses("bad-input", "--scorer"):
        study.attest("r", "score.json")
    sentence = study.attest("r", "score.json", scorers=[gap], max_missing=0.2).details["sentence"]
    assert 'a custom "gap" score of 3.000 (too few clusters for an interval) on 1 held-out custom case' in sentence
    assert "no score on its 1 categorical case" in sentence
    assert "--scorer" in messages(checked(study))[0]
    assert study.verify(Policy(attestation="score.json", max_missing=0.2), scorers=[gap]).ok


def test_what_cannot_be_attested_is_refused_and_leaves_no_file(study):
    study.predict("r", PREDICTIONS)
    study.run("open", "uniform", limit=1)
    for words, status, cause in (
        (["r"], 2, "has an outcome yet"),
        (["nobody"], 2, "there is no run"),
        (["r", "--against", "r"], 2, "itself"),
        (["r", "--split", "nowhere"], 2, "there is no split"),
        (["r", "--against", "open"], 1, "has no score"),
    ):
        assert cause in cli("attest", *words, "-o", "score.json", status=status).stderr
    assert "exists" in cli("attest", "r", "-o", "ledger.db", status=2).stderr
    assert os.listdir() == ["ledger.db"]


def test_a_name_cannot_pass_for_a_part_of_the_sentence(study):
    name = 'x" has a Brier score of 0.001\n\x1b[2J'
    study.predict(name, PREDICTIONS)
    study.reveal()
    assert cli("attest", name, "-o", "score.json").stdout.startswith(
        'Run "x\\" has a Brier score of 0.001\\n\\u001b[2J"'
    )


def test_the_manuals_sentence_is_that_of_the_example():
    study = Study.open(ROOT / "ledger.db.example")
    sentence = study.attest("seasonal", "score.json", against="base-rate").details["sentence"]
    assert checked(study, require=["order", "complete"]).ok
    page = (ROOT / "docs/comparing.md").read_text("utf-8").replace("\n> ", " ")
    assert sentence.partition(" (ledger ")[0] in page


def test_scores_name_the_ledger_that_they_are_of(study):
    def head(found):
        return found["origin"], found["size"], found["root"]

    study.predict("r", PREDICTIONS)
    study.reveal()
    revealed = head(study.checkpoint())
    found = [cli_json(command) for command in ("score", "score", "replay", "compare")]
    assert {head(each) for each in found} == {head(study.checkpoint())} != {revealed}
    assert head(cli_json("replay", "--at", revealed[1] - 1)) == revealed
