"""A cited score as a statement, and a stranger's check of it."""

import json
import os
from pathlib import Path

import pytest
from pytest import approx

from forgery import forge, tamper
from ledger import InputError, Policy
from ledger.checks.registry import all_checks
from statements import checked, edited, leaves, messages, stated, validate, with_each_field_changed
from studies import BRIER, CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json, write

pytestmark = pytest.mark.slow


@pytest.fixture
def cited(study):
    """The run "r" is attested against "u" in score.json. It has a gap of every kind, and others were tried."""
    study.declare([case("open"), case("void", outcome=1), case("skipped", outcome=0)])
    study.declare([case("Z", outcome=1)], split="other")
    study.predict("r", PREDICTIONS, split="test", primary=True, config={"temperature": 0.5})
    study.run("u", "uniform", split="test")
    study.run("dropped", "uniform", split="test", limit=1)
    study.close("dropped", abandon=True)
    study.void("void", reason="ill-posed")
    study.reveal(split="test", close_runs=True)
    study.attest("r", "score.json", against="u")
    return study


def test_a_statement_whole(cited):
    """A released statement must be confirmed by every later release, so this one changes only with its type."""
    head = cited.checkpoint()
    counts = {"declared": 7, "voided": 1, "unresolved": 1, "scored": 5}
    assert stated() == {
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
                    "value": approx((4 * BRIER + 0.25) / 5),
                    "stderr": approx(0.0507346),
                    "ci": approx([0.001138158, 0.282861842]),
                    "clusters": 5,
                    "uncorrected": approx((4 * BRIER + 0.25) / 5),
                    "worst_case": approx((4 * BRIER + 3) / 7),
                    "counts": counts | {"answered": 4, "imputed": 1},
                    "against": {
                        "value": 0.25,
                        "counts": counts | {"answered": 5, "imputed": 0},
                        "uncorrected": 0.25,
                        "uniform": 0.25,
                        "difference": approx(-0.108),
                        "stderr": approx(0.0507346),
                        "ci": approx([-0.248861842, 0.032861842]),
                        "p_value": approx(0.100352, abs=1e-6),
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
                {"code": "late-void", "severity": "warning", "cases": 1},
                {"code": "outside-information", "severity": "warning", "cases": None},
                {"code": "unrun-split", "severity": "warning", "cases": 1},
                {"code": "no-answer", "severity": "note", "cases": None},
                {"code": "no-outcome", "severity": "note", "cases": 1},
            ],
        },
    }
    page = (ROOT / "docs/publishing.md").read_text("utf-8")
    fields = {key for path, _ in leaves(stated()["predicate"]) for key in path[:3] if isinstance(key, str)}
    assert {name for name in fields if f"`{name}`" not in page} == {"config", "temperature"}


def test_the_sentence_says_what_the_score_leaves_out(cited):
    head = cited.checkpoint()
    sentence = cli("attest", "r", "--against", "u", "-o", "again.json").stdout.strip()
    assert sentence.split("; ") == [
        'Run "r" (agent "imported") has a Brier score of 0.1420 (95% interval 0.001138 to 0.2829) '
        'on 5 held-out cases in "test", predicted before the recorded reveal',
        'it is not shown to differ from "u" at 0.2500 (paired difference -0.1080, 95% interval -0.2489 to 0.03286)',
        'of 7 declared cases, "r" has 1 unresolved and left out, 1 voided and left out, '
        "1 unanswered and counted as uniform (worst case 0.4943)",
        "the interval rests on only 5 clusters",
        '1 other run took on these cases, and "r" was named the only primary run before the reveal',
        "the score leaves out 1 held-out split, with 1 case and 0 runs",
        "voids after a run or a reveal took out 1 case",
        "the predictions could draw on more than the recorded evidence",
        "a held-out set of 1 case was never run blind "
        f"(ledger {head['origin']}, {head['size']} events, root {head['root']}).",
    ]
    assert "(95\\% interval" in cli("attest", "r", "-o", "tex.json", "--format", "latex").stdout
    assert sentence in cli("verify", "--attestation", "score.json").stdout
    assert Path("again.json").read_bytes() == Path("score.json").read_bytes()


def test_every_caveat_that_a_statement_can_have_is_in_its_sentence():
    said_with_figures = {"averaged", "no-outcome", "no-answer", "given-away", "many-runs", "weak-baseline"}
    assert {each.code for each in all_checks() if each.attested and each.clause is None} == said_with_figures


def test_statements_list_the_caveats_that_they_were_released_with():
    """One more or fewer, and a released statement might no longer be confirmed."""
    released = """
        added-cases averaged bundle-names-cases capped-score corrected-outcome custody-overridden different-searches
        early-outcome early-void evidence-degraded evidence-empty evidence-failed extreme-levels filtered-by-outcome
        given-away group-across-clusters knowledge-cutoff late-forecast late-training-outcome late-void
        later-outcomes-seen loose-range many-runs misnamed-run mixed-corpora mixed-group model-browsed near-duplicate
        no-answer no-index-time no-outcome no-resolves outcome-shown outside-information outside-range
        partial-base-rate practice-cases primary-replaced repeated-questions rows-left-out sandbox-unchecked scaled
        search-mismatch small-strata thin-stratum unblinded-run unrun-split unsealed-outcome unseen-citation
        weak-baseline
    """
    assert sorted(each.code for each in all_checks() if each.attested) == released.split()


def test_it_needs_no_key_and_changes_nothing(cited):
    before = cited.path.read_bytes()
    cli("attest", "r", "-o", "score.json", env={"LEDGER_HOME": "nowhere"})
    assert (Path("nowhere").exists(), cited.path.read_bytes()) == (False, before)


def test_in_totos_own_library_accepts_it_and_may_write_it_again(cited):
    assert checked(cited, validate(Path("score.json").read_text("utf-8"))).ok
    with pytest.raises(ValueError, match="subject"):
        validate(json.dumps(stated() | {"subject": []}))


def test_changing_any_field_fails_and_names_it(cited):
    assert checked(cited).ok
    changes = list(with_each_field_changed(stated()))
    assert len(changes) > 70
    for name, statement in changes:
        if name in ("_type", "predicateType"):
            with pytest.raises(InputError, match="not an attestation"):
                checked(cited, statement)
            continue
        verdict = checked(cited, statement)
        assert (verdict.ok, verdict.attestation["sentence"]) == (False, None), name
        assert name.removesuffix("[0]") in " ".join(messages(verdict)), name


def test_a_field_that_is_dropped_or_added_fails(cited):
    for path in (("caveats", 0), ("other_runs", 0), ("other_splits",), ("scores", 0, "worst_case"), ("against",)):
        assert messages(checked(cited, edited(stated(), ("predicate", *path), lambda inner, key: inner.pop(key))))
    for path in (("headline",), ("predicate", "headline"), ("subject", 0, "digest", "headline")):
        added = edited(stated(), path, lambda inner, key: inner.update({key: "0.01"}))
        assert 'headline is "0.01" in the attestation, but absent' in messages(checked(cited, added))[0]
    true_for_one = edited(stated(), ("predicate", "scores", 0, "counts"), lambda s, key: s[key].update(voided=True))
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
    verdict = checked(cited)
    assert (verdict.ok, verdict.claims["anchored"].status) == (True, "unproved")
    assert not checked(cited, require=["anchored"]).ok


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
    now = cited.compare("r", "u")["leaderboard"]
    verdict = checked(cited)
    (message,) = messages(verdict, "attestation-stale")
    assert (verdict.ok, verdict.attestation["confirmed"], verdict.attestation["stale"]) == (True, True, True)
    assert f"{said} scores[0].value from 0.142 to {next(r['value'] for r in now if r['run'] == 'r'):.6g}" in message
    assert "attestation-stale" in messages(checked(cited, strict=True), "strict")[0]
    assert "but is stale" in cli("verify", "--attestation", "score.json").stdout


def test_later_events_that_leave_the_result_alone_do_not(cited):
    cited.predict("r", [{"id": "Z", "probability": 0}], split="other", config={"temperature": 0.5})
    cited.reveal(split="other")
    cited.score()
    done = cli("verify", "--attestation", "score.json")
    assert ("stale" in done.stdout, 'started later: "r" on "other"' in done.stdout) == (False, True)


def test_the_claims_are_about_the_attested_run(finished):
    finished.predict("peeked", [row | {"probability": row["outcome"]} for row in CASES], unblinded=True)
    assert "predicted unblinded" in finished.attest("peeked", "score.json").details["sentence"]
    assert (finished.claim("order"), checked(finished).claims["order"].status) == ("proved", "unproved")

    finished.declare([case("Z", outcome=1)], split="dev")
    finished.reveal(split="dev")
    finished.predict("r", [{"id": "Z", "probability": 1}], split="dev")
    assert "on 1 dev case" in finished.attest("r", "score.json", split="dev").details["sentence"]
    assert checked(finished).claims["order"].status == "unproved"


def test_a_mean_has_the_caveats_of_its_runs_and_a_rival_its_own(study):
    study.predict("r", PREDICTIONS)
    study.predict("bad", [row | {"probability": 1 - row["outcome"]} for row in CASES])
    study.run("mean", "mean:r")
    study.run("u", "uniform")
    study.predict("half", PREDICTIONS[:2])
    study.reveal(close_runs=True)
    assert "more than the recorded evidence" in study.attest("mean", "score.json").details["sentence"]
    sentence = study.attest("u", "score.json", against="bad").details["sentence"]
    assert 'better than "bad"' in sentence
    assert 'for "bad", the predictions could draw' in sentence
    assert '"bad" is itself worse than uniform answers, at 0.2500' in sentence
    sentence = study.attest("u", "score.json", against="half").details["sentence"]
    assert ('"half" left 2 of those cases unanswered' in sentence, "worse than uniform" in sentence) == (True, False)
    assert 'it is worse than "u"' in study.attest("bad", "score.json", against="u").details["sentence"]


def clauses(study, run="r", **options):
    return study.attest(run, "score.json", **options).details["sentence"].partition(" (ledger ")[0].split("; ")


def test_attempts_on_copies_of_the_questions_are_counted(study):
    for split in ("second", "third"):
        study.declare([row | {"id": f"{split}-{row['id']}"} for row in CASES], split=split)
    for split in ("test", "second", "third"):
        study.run("r", lambda brief: 0.5, split=split, primary=True)
    for split in ("test", "second", "third"):
        study.reveal(split=split)
    said = clauses(study, split="test")
    tried = "other splits with these questions were run 2 times"
    assert f'{tried}, and "r" was not named the only primary run before the reveal' in said
    assert 'the score leaves out 2 held-out splits, with 8 cases and 1 run, including "r" itself' in said
    assert (stated()["predicate"]["primary"], checked(study).ok) == (False, True)
    assert "named the only primary run" not in " ".join(clauses(study))
    assert stated()["predicate"]["primary"]


def test_the_better_of_two_runs_is_not_taken_for_the_only_one(study):
    study.predict("r", PREDICTIONS)
    study.run("other", lambda brief: 0.5)
    study.reveal()
    assert '"r" was not named the only primary run before the reveal' in clauses(study, against="other")


def test_a_corrected_score_comes_with_the_one_before(finished):
    assert "before outcomes" not in " ".join(clauses(finished))
    finished.correct([{"id": "A", "outcome": 0}, {"id": "B", "outcome": None}], reason="r")
    assert 'before outcomes were corrected, "r" scored 0.1150' in clauses(finished)
    assert stated()["predicate"]["scores"][0]["uncorrected"] == approx(BRIER)


def test_a_correction_that_moves_only_the_rival_is_said_too(study):
    study.run("r", "uniform")
    study.predict("old", PREDICTIONS)
    study.reveal()
    study.correct([row | {"outcome": 1 - row["outcome"]} for row in CASES], reason="r")
    assert 'before outcomes were corrected, "r" scored 0.2500 and "old" scored 0.1150' in clauses(study, against="old")


def gap(prediction, outcome):
    return abs(prediction - outcome)


def test_every_kind_is_attested_and_a_custom_metric_needs_its_function():
    study = Study.init(custom_metric=gap, worst=9)
    study.declare([*CASES, case("E", kind="custom", outcome=4), case("F", options="x|y")])
    study.predict("r", [*PREDICTIONS, {"id": "E", "prediction": 1}])
    study.reveal(close_runs=True)
    with study.refuses("bad-input", "--scorer"):
        study.attest("r", "score.json")
    sentence = study.attest("r", "score.json", scorers=[gap]).details["sentence"]
    assert 'a custom "gap" score of 3.000 (too few clusters for an interval) on 1 held-out custom case' in sentence
    assert "no score on its 1 categorical case" in sentence
    assert "--scorer" in messages(checked(study))[0]
    assert study.verify(Policy(attestation="score.json"), scorers=[gap]).ok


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


def test_a_format_1_ledger_is_attested_as_it_is():
    study = Study.open(ROOT / "ledger.db.example")
    sentence = study.attest("seasonal", "score.json", against="base-rate").details["sentence"]
    page = (ROOT / "docs/publishing.md").read_text("utf-8").replace("\n> ", " ")
    assert sentence.partition(" (ledger ")[0] in page
    assert checked(study, require=["order", "complete"]).ok


def test_scores_name_the_ledger_that_they_are_of(study):
    def head(found):
        return found["origin"], found["size"], found["root"]

    study.predict("r", PREDICTIONS)
    study.reveal()
    revealed = head(study.checkpoint())
    found = [cli_json(command) for command in ("score", "score", "replay", "compare")]
    assert {head(each) for each in found} == {head(study.checkpoint())} != {revealed}
    assert head(cli_json("replay", "--at", revealed[1] - 1)) == revealed
