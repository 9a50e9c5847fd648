"""Ordinary, honest work passes, and draws no warning that is untrue of it."""

import json
import random
from datetime import UTC, date, datetime, timedelta

import certifi
import pytest
from cryptography import x509
from cryptography.hazmat import asn1
from cryptography.hazmat.primitives.serialization import Encoding
from pytest import approx
from rfc3161_client import VerifierBuilder, decode_timestamp_response

from authorities import Tsa
from ledger import Ledger
from ledger.kernel.log import timestamps
from scenes import (
    brier,
    by_code,
    declare,
    events,
    finished_study,
    ids,
    in_every_view,
    predict,
    reveal_and_score,
    statuses,
    two_hundred,
)
from servers import hits
from studies import BRIER, CASES, CORPUS, PREDICTIONS, ROOT, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

ROWS = two_hundred()


def test_a_backtest_on_a_dev_split_does_not_undo_prospective(serve):
    tsa = Tsa()
    cli("init")
    declare(CASES, "--split", "dev")
    predict("agent", PREDICTIONS, "--split", "dev")
    cli("reveal", "--split", "dev")
    cli("anchor", "--tsa", serve(tsa).url)
    assert statuses(cli_json("verify", "--tsa-root", tsa.root), "prospective") == ["unproved"]
    declare([case("E", resolves="2999-01-01")])
    predict("agent", [{"id": "E", "probability": 0.5}])
    cli("anchor", "--tsa", serve(tsa).url)
    cli("verify", "--tsa-root", tsa.root, "--require", "prospective")


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).date().isoformat()


def test_a_forecast_with_live_evidence_is_prospective(serve):
    """The cutoff is tomorrow, so that the test does not mind midnight."""
    tsa = Tsa()
    times = {"old": f"{in_days(-1)}T08:00:00Z", "late": f"{in_days(2)}T00:00:00Z"}
    corpus = jsonl("news.jsonl", [{"id": name, "text": "rain", "indexed_at": time} for name, time in times.items()])
    source = "--source", f"corpus:{corpus}"
    agent = write("agent.py", "def agent(brief):\n    return len(brief.evidence + brief.search('more rain')) / 10\n")
    cli("init")
    declare([case("A", query="rain", cutoff=in_days(1), resolves=in_days(2))])
    assert "--live" in cli("fetch", *source).stderr
    assert cli_json("fetch", *source, "--live")["ok"] == 1
    assert "--live" in cli("run", "agent", "--agent", f"{agent}:agent", *source).stderr
    cli("run", "agent", "--agent", f"{agent}:agent", *source, "--live")
    assert [data["probability"] for data in events("prediction.committed")] == [0.2]
    assert [data["live"] for data in events("evidence.fetched")] == [True, True]
    cli("anchor", "--tsa", serve(tsa).url)
    cli("verify", "--tsa-root", tsa.root, "--require", "prospective", "--require", "cutoff")
    cli("run", "other", "--agent", "uniform", "--live", status=2)


def test_a_live_reply_is_not_served_to_another_set(serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "test-key")
    server = serve(lambda request: hits("news"))
    cli("init")
    declare([case("A", cutoff=in_days(5), resolves=in_days(6))])
    for name in ("morning", "morning", "evening"):
        cli("fetch", "--source", "ariselabs", "--base-url", server.url, "--live", "--name", name)
    assert [json.loads(request.raw)["as_of_date"] <= in_days(0) for request in server.requests] == [True, True]


def test_a_wholly_pending_round_is_skipped_and_said_to_be(finished):
    declare([case("E", resolves="2026-01-01"), case("F", resolves="2026-01-01")], "--split", "next")
    predict("r", [{"id": "E", "probability": 0.9}], "--split", "next")  # it is still open
    gate = "verify", "--run", "r", "--max-score", 0.12, "--require", "complete"
    verdict = cli_json(*gate, "--due-by", "2025-12-31")
    assert (verdict["gate"]["pending"], verdict["claims"]["complete"]["reason"]) == (
        ["next"],
        "1 held-out split, with 2 pending",
    )
    assert 'Skipped, as pending: "next"' in cli(*gate, "--due-by", "2025-12-31").stdout
    cli(*gate, status=1)
    cli("close", "r")
    cli("score")
    for nothing_due in (["--due-by", "2025-01-01"], ["--due-by", "2025-12-31", "--split", "next"]):
        assert "no case is due" in cli(*gate, *nothing_due, status=1).stdout


@pytest.mark.parametrize(("outcome", "status"), [(1, 0), (0, 1)])
def test_what_a_pending_round_reveals_early_counts(finished, outcome, status):
    declare([case("E", resolves="2026-01-01"), case("F", resolves="2026-01-01")], "--split", "next")
    predict("r", [{"id": name, "probability": 0.9} for name in "EF"], "--split", "next")
    reveal_and_score(jsonl("early.jsonl", [{"id": "E", "outcome": outcome}]), "--split", "next")
    cli("verify", "--run", "r", "--max-score", 0.12, "--due-by", "2025-12-31", status=status)


def test_max_missing_accepts_annulled_questions_and_leaves_the_score_alone():
    later = [case(f"later{n}", resolves="2999-01-01", probability=0.5) for n in range(200)]
    finished_study([row | {"outcome": None} for row in ROWS[:1]] + ROWS[1:] + later)
    cli("void", *ids(ROWS[1:4]), "--reason", "annulled")
    cli("score")
    demands = "verify", "--require", "complete", "--run", "agent", "--due-by", "2026-01-01"
    strict = cli_json(*demands, status=1)
    assert "3 cases counted as voided late and 1 unresolved case, out of 200" in strict["claims"]["complete"]["reason"]
    lenient = cli_json(*demands, "--max-missing", 0.02)
    assert "4 cases voided late or unresolved" in lenient["claims"]["complete"]["reason"]
    assert lenient["gate"] == strict["gate"]
    assert lenient["gate"]["scores"][0]["value"] == approx((196 * brier(ROWS[4:]) + 4) / 200)
    cli(*demands, "--max-missing", 0.019, status=1)
    for share in (2, -0.1, "nan"):
        cli(*demands, "--max-missing", share, status=2)
    assert in_every_view("no-outcome").startswith("201 cases")


def test_ignore_waives_one_warning_and_still_lists_it():
    cli("init")
    declare([*CASES[:3], CASES[3] | {"resolves": None}])
    cli("fetch", "--source", f"corpus:{jsonl('corpus.jsonl', CORPUS[1:])}")  # its one document is too late
    predict("r", PREDICTIONS)
    reveal_and_score()
    one = "verify", "--strict", "--ignore", "evidence-empty"
    assert by_code(cli_json(*one, status=1))["strict"].endswith(": no-resolves.")
    verdict = cli_json(*one, "--ignore", "no-resolves")
    assert [each["code"] for each in verdict["findings"]] == verdict["ignored"] == ["evidence-empty", "no-resolves"]
    said = cli(*one, status=1).stdout
    assert "Warning (ignored), evidence-empty" in said
    assert "Warning, no-resolves" in said
    for code in ("no-resloves", "late-prediction", "gate-failed", "verdict-failed"):
        assert "Choose from" in cli("verify", "--strict", "--ignore", code, status=2).stderr


def test_another_primary_can_be_named_after_one_is_abandoned(study):
    agent = write("agent.py", "def agent(brief):\n    return 0.5 if brief.id == 'A' else 1 / 0\n") + ":agent"
    cli("run", "buggy", "--agent", agent, "--primary")
    assert '"buggy" is the primary run' in predict("fixed", PREDICTIONS, "--primary", status=1).stderr
    cli("close", "buggy", "--abandon")
    predict("fixed", PREDICTIONS, "--primary")
    cli("run", "third", "--agent", "uniform", "--primary", status=1)
    reveal_and_score()
    assert cli_json("verify", "--run", "fixed", "--require", "complete")["gate"]["scores"][0]["value"] == approx(BRIER)
    assert [run["primary"] for run in cli_json("status")["runs"]] == [False, True]
    assert in_every_view("primary-replaced").endswith('in place of "buggy"')
    assert '"buggy" on "test" (blind, abandoned, 1 prediction)' in in_every_view("other-runs")


def test_no_other_primary_can_be_named_after_the_reveal(study):
    cli("run", "buggy", "--agent", "uniform", "--limit", 1, "--primary")
    cli("close", "buggy", "--abandon")
    predict("lucky", PREDICTIONS)
    cli("reveal")
    assert "late-prediction" in predict("lucky", PREDICTIONS, "--primary", status=1).stderr


def test_a_stamp_with_its_certificates_out_of_order_is_accepted(serve):
    tsa = Tsa()

    def unsorted(request):
        reply = asn1.decode_der(timestamps._StampReply, tsa(request))
        certificates = reply.token.signed_data.certificates
        root = x509.load_pem_x509_certificate(tsa.root.read_bytes())
        certificates.append(asn1.decode_der(asn1.TLV, root.public_bytes(Encoding.DER)))
        certificates.sort(key=asn1.encode_der, reverse=True)
        return asn1.encode_der(reply)

    cli("init")
    declare([case("A", resolves="2999-01-01")])
    cli("run", "coin", "--agent", "uniform")
    cli("anchor", "--tsa", serve(unsorted).url)
    cli("verify", "--tsa-root", tsa.root, "--require", "prospective")
    cli("verify", "--tsa-root", Tsa("another").root, "--require", "prospective", status=1)
    with pytest.raises(ValueError, match="InvalidSetOrdering"):
        decode_timestamp_response(Ledger.open().blob(events("anchor.recorded")[0]["receipt"]))


@pytest.mark.parametrize(("name", "day"), [("digicert", date(2025, 3, 24)), ("freetsa", date(2024, 4, 9))])
def test_real_authorities_stamps_parse_and_verify(data, name, day):
    response = timestamps.decode((data / f"time-stamps/{name}.tsr").read_bytes())
    if name == "digicert":
        roots = [timestamps.roots(pem.encode())[0] for pem in certifi.contents().split("\n\n") if "CN=DigiCert" in pem]
    else:  # its root is in no bundle, but comes with the reply
        sent = map(x509.load_der_x509_certificate, response.signed_data.certificates)
        roots = [certificate for certificate in sent if certificate.subject == certificate.issuer]
    assert VerifierBuilder(roots=roots).build().verify(response, response.tst_info.message_imprint.message)
    assert response.tst_info.gen_time.date() == day


def test_the_demo_draws_only_the_note_that_its_agents_are_its_own_code():
    verdict = cli_json("verify", ROOT / "ledger.db.example")
    assert verdict["findings"] == []
    assert set(by_code(verdict)) == {"outside-information"}


def weekly_round(chance, week):
    """Twenty new questions, of which 2% are annulled, and one that recurs from the week before."""
    cutoff = date(2990, 1, 1) + timedelta(weeks=week)
    rows = []
    for number in range(week * 20, week * 20 + 20):
        price = round(chance.betavariate(0.7, 0.7), 2)
        outcome = None if number % 50 == 7 else int(chance.random() < price)
        row = case(f"q{number}", cutoff=str(cutoff), resolves=str(cutoff + timedelta(5)), group=f"q{number}")
        rows.append(row | {"price": price, "topic": chance.choice("abc"), "truth": outcome})
    return rows


@pytest.mark.parametrize(("weeks", "annulments"), [(13, 6), pytest.param(52, 21, marks=pytest.mark.long)])
def test_a_year_of_weekly_rounds_with_annulled_questions_passes(serve, weeks, annulments):
    chance, tsa = random.Random(0), Tsa()
    authority = serve(tsa).url
    annulled, recurring = [], []
    cli("init")
    for week in range(weeks + 1):
        split = "--split", f"week-{week}"
        rows = weekly_round(chance, week)
        declare(rows + recurring, *split, "--show", "price", "--show", "topic")
        if recurring:
            cli("void", "--given-away", *split, "--reason", "resolved last week")
        predict("model", rows, "--map", "probability=price", "--primary", *split)
        cli("anchor", "--tsa", authority)
        if week == weeks:  # this one is under way
            break
        cli("reveal", jsonl("outcomes.jsonl", rows), "--map", "outcome=truth", *split)
        if now := ids([row for row in rows if row["truth"] is None]):
            cli("void", *now, "--reason", "annulled")
            annulled += now
        recurring = [rows[0] | {"id": f"{rows[0]['id']}-again"}]
    cli("score")

    trust = "--tsa-root", tsa.root, "--due-by", date(2990, 1, 1) + timedelta(weeks=weeks)
    demands = "--require", "order,accounting,scores,complete,prospective", "--run", "model", "--max-score", 0.4
    verdict = cli_json("verify", *trust, *demands, "--max-missing", 0.05, "--strict")
    assert len(annulled) == annulments
    assert (verdict["gate"]["pending"], len(verdict["gate"]["scores"])) == ([f"week-{weeks}"], weeks)
    audit = cli_json("audit", *trust)
    notes = {each["code"]: each["cases"] for each in audit["caveats"]}
    assert audit["findings"] == []
    assert notes["late-void"] == annulled
    assert "unsealed-outcome" not in notes
    with_no_stamp = cli_json("verify", "--strict")
    assert with_no_stamp["verdict"]["result"] == "pass"
    assert "unsealed-outcome" in by_code(with_no_stamp)
