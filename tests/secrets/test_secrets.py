"""No secret and no licensed text reaches a file that is handed on. Every key here is made up."""

import json
import shutil
import sqlite3
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.kernel.bundles import decode_bundle
from providers import agent_program
from servers import chat
from studies import CASES, ROOT, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

KEY = "7c1e9b4fd2a06e83"
PLAIN_KEY = "correcthorsebatterystaple"  # which no shape gives away
OF_A_PROVIDER = "pplx-" + "Zk3vQ9mXp2LwT7rBn5YcH8dJs4FgA6uEq1Wm7Ky3Nb9Vt5Rx"
LICENSED = "The harbour authority said on Friday that the new ferry would enter service before the end of March."
NAMES = """
    NEWS_API_KEY OPENAI_KEY GITHUB_PAT DB_PASS OPENAI_API_KEY_PROD SERPER_KEY AWS_SECRET_ACCESS_KEY HF_TOKEN
    PGPASSWORD MYSQL_PWD STRIPE_SECRET_LIVE API_KEY_2 SERVICE_CREDENTIALS AUTH_HEADER SESSION_COOKIE newsApiKey
""".split()


def every_byte(path):
    """Of a file, and of a ledger's blobs once inflated, with the files in its bundles."""
    content = Path(path).read_bytes()
    if content.startswith(b"SQLite"):
        with closing(sqlite3.connect(path)) as db:
            bodies = [body for (body,) in db.execute("SELECT body FROM blobs") if body != b"withheld"]
        for blob in map(zlib.decompress, bodies):
            content += blob
            with suppress(ValueError):
                content += b"".join(file.content for file in decode_bundle(blob).files)
    return content


def files_with(text, run):
    """Finish the study, and write all that is handed on."""
    cli("reveal", "--close-runs", "--score")
    cli("report")
    Path("sentence.txt").write_text(cli("attest", run, "-o", "score.json").stdout)
    cli("publish", "-o", "public.db")
    cli("verify", "public.db", "--allow", "withheld", "--attestation", "score.json")
    names = ("ledger.db", "report.html", "score.json", "sentence.txt", "public.db")
    return [name for name in names if text.encode() in every_byte(name)]


CARELESS = """
import os, sys
from dotenv import load_dotenv
load_dotenv(os.path.join(os.path.dirname(__file__), {file!r}))
key = os.environ["NEWS_API_KEY"]

def forecast(brief):
    print("using", key, file=sys.stderr)
    if getattr(brief, "id", brief) == "A":
        raise OSError(f"401 for https://news.example/v2/{{key}}/everything?q=ferry&apiKey={{key}}")
    return {{"probability": 0.5, "rationale": f"I searched with {{key}}.", "transcript": {{"used": key}}}}

if __name__ == "__main__":
    import json
    print(json.dumps(forecast(json.load(sys.stdin)["id"])))
"""
WAYS = {
    "function": ["--agent", "code/agent.py:forecast"],
    "gateway": ["--agent", "code/agent.py:forecast", "--gateway"],
    "program": ["--agent", f"cmd:{sys.executable} code/agent.py"],
    "program behind the gateway": ["--agent", f"cmd:{sys.executable} code/agent.py", "--gateway"],
}


def careless_agent(file, text):
    Path("code").mkdir()
    Path("code", file).write_bytes(text.encode())
    write("code/agent.py", CARELESS.format(file=file))


@pytest.mark.parametrize("way", WAYS)
def test_a_key_from_the_agents_dotenv_is_in_no_file(study, way):
    careless_agent(".env", f'# keys\r\nexport NEWS_API_KEY="{PLAIN_KEY}"  # ours\r\n')
    done = cli("run", "r", *WAYS[way])
    assert PLAIN_KEY not in (done.stdout + done.stderr).replace(f"using {PLAIN_KEY}", "")  # which the agent printed
    assert "news.example/v2/[redacted]/everything?q=[redacted]" in study.data("prediction.failed")[0]["message"]
    assert study.answers()["B"]["rationale"] == "I searched with [redacted]."
    assert files_with(PLAIN_KEY, "r") == []


def test_a_key_that_only_the_agents_process_has_is_in_no_file(study):
    careless_agent("settings.cfg", f"NEWS_API_KEY={PLAIN_KEY}\n")
    cli("run", "r", *WAYS["gateway"])
    assert len(study.answers()) == 3
    assert files_with(PLAIN_KEY, "r") == []


def test_a_key_that_only_an_executors_worker_has_is_in_no_file(study):
    source = "import os\ndef forecast(brief):\n    os.environ['LATE_TOKEN'] = 'elpats'[::-1] * 3\n"
    write("late.py", source + "    return {'probability': 0.5, 'rationale': os.environ['LATE_TOKEN']}\n")
    with ProcessPoolExecutor(1) as executor:
        study.run("r", "late.py:forecast", executor=executor)
    assert study.answers()["A"]["rationale"] == "[redacted]"


def test_a_value_under_any_ordinary_name_is_in_no_file(study):
    variables = {name: f"{KEY}{number:02}" for number, name in enumerate(NAMES)}
    write("agent.sh", "echo " + " ".join(f"${name}" for name in NAMES) + " $CITY >&2; exit 1")
    cli(
        "run",
        "r",
        "--agent",
        "cmd:sh agent.sh",
        "--limit",
        1,
        "--pass-env",
        "OPENAI_API_KEY_PROD",
        env=variables | {"CITY": "Seattle2015"},
    )
    assert study.transcript(study.data("prediction.failed")[0])["stderr"] == "[redacted] " * 16 + "Seattle2015\n"
    assert files_with(KEY, "r") == []


def test_a_key_in_a_tools_error_that_goes_to_the_model_is_in_no_file(study, provider):
    provider()
    write(".env", f"NEWS_API_KEY={PLAIN_KEY}\n")
    agent = agent_program(f"report(ask('the tool failed for ' + {PLAIN_KEY[::-1]!r}[::-1]))")
    cli("run", "r", "--agent", agent, "--gateway")
    assert "the tool failed for [redacted]" in cli("show", "A", "--run", "r").stdout
    assert files_with(PLAIN_KEY, "r") == []


def test_a_key_of_a_known_shape_is_in_no_file_whatever_its_name(study):
    rows = [{"id": name, "probability": 0.5, "rationale": f"By {OF_A_PROVIDER} ."} for name in "ABCD"]
    cli("predict", "r", jsonl("predictions.jsonl", rows))
    assert study.answers()["A"]["rationale"] == "By [redacted] ."
    assert files_with(OF_A_PROVIDER, "r") == []


def test_a_sources_error_with_a_key_is_in_no_file(study):
    write("source.py", f"def search(query, as_of, k, recency):\n    raise OSError('https://x.example/?u={PLAIN_KEY}')")
    assert PLAIN_KEY not in cli("fetch", "--source", "source.py:search").stderr
    cli("run", "r", "--agent", "uniform")
    assert files_with(PLAIN_KEY, "r") == []


def test_the_end_of_a_long_address_is_not_quoted_without_its_name(study):
    write("agent.sh", f"echo 'https://x.example/?u='\"$(echo {KEY} | rev)\"'&pad={'x' * 285}' >&2; exit 1")
    cli("run", "r", "--agent", "cmd:sh agent.sh", "--limit", 1)
    assert KEY[::-1][-8:].encode() not in every_byte("ledger.db")


@pytest.mark.parametrize(
    ("words", "place"),
    [
        (["--agent", f"cmd:sh agent.sh --api-key {KEY}"], "the command"),
        (["--agent", f"cmd:sh agent.sh --token={KEY}"], "the command"),
        (["--agent", f"cmd:env SERPER_KEY={KEY} sh agent.sh"], "the command"),
        (["--agent", f"cmd:sh agent.sh -H 'Authorization: Bearer {KEY}'"], "the command"),
        (["--agent", f"cmd:sh -c 'sh agent.sh --api-key {KEY}'"], "the command"),
        (["--agent", f"cmd:sh agent.sh {OF_A_PROVIDER}"], "the command"),
        (["--config", json.dumps({"url": f"https://news.example/v2?api_key={KEY}"})], "the config"),
        (["--config", json.dumps({"search": "tvly-" + OF_A_PROVIDER[5:37]})], "the config"),
        (["--config", json.dumps({"tavily_key": KEY})], "the config"),
        (["--config", json.dumps({"headers": [["Accept", "*/*"], ["X-Api-Key", KEY]]})], "the config"),
        (["--config", json.dumps({"headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}]})], "the config"),
        (["--config", json.dumps({"db": f"postgres://me:{KEY}@db.example/news"})], "the config"),
        (["--config", json.dumps({"note": PLAIN_KEY})], "the config holds the value of NEWS_API_KEY"),
        (["--config", json.dumps({"keys": {"news": KEY}})], "the config"),
        (["--config", json.dumps({"dsn": f"host=db user=me password={KEY[:12]}"})], "the config"),
        (["--agent", f"cmd:sh agent.sh --user me:{KEY}"], "the command"),
        (["--include", "default.py", "--sandbox"], "the bundle's file default.py"),
        (["--include", "keys.py", "--sandbox"], "the bundle's file keys.py"),
        (["--include", "secrets.toml", "--sandbox"], "the bundle's file secrets.toml"),
        (["--include", ".env"], "--include holds .env"),
        (["--include", ".env", "--sandbox"], "the bundle holds .env"),
        (["--include", "client.py", "--sandbox"], "the bundle's file client.py"),
        (["--agent", "openai:small", "--prompt", "prompt.txt"], "the prompt"),
    ],
)
def test_what_would_stay_public_is_refused_if_it_holds_a_secret(study, request, words, place):
    if "--sandbox" in words:
        request.getfixturevalue("bubblewrap")
    write("agent.sh", "echo 0.5")
    write(".env", f"NEWS_API_KEY={PLAIN_KEY}\n")
    write("client.py", f"client = Client({OF_A_PROVIDER!r})\n")
    write("default.py", f'key = os.getenv("FRED_API_KEY", "{KEY}")\n')
    write("keys.py", f'KEY = "{KEY[::-1]}"\n')
    write("secrets.toml", 'db_password = "Tr0ub4dor!x93"\n')
    write("prompt.txt", f"Forecast, and search with {OF_A_PROVIDER} .")
    before = study.path.read_bytes()
    agent = [] if "--agent" in words else ["--agent", "cmd:sh agent.sh"]
    said = cli("run", "r", *agent, *words, status=2).stderr
    assert place in said
    assert not any(secret in said for secret in (KEY, PLAIN_KEY, OF_A_PROVIDER))
    assert study.path.read_bytes() == before


def test_ordinary_settings_are_no_secrets(study):
    config = {
        "max_tokens": 100,
        "eos_token": "</s>",
        "sort_key": "published_2024_desc",
        "key_facts": "Look at the base rate first.",
        "s3_key": "data/2024/news.parquet",
        "market_key": "KXFED-24DEC-T4.50",
        "api_key": "os.environ/NEWS_API_KEY",
        "first_pass_model": "gpt-4o-mini-2024-07-18",
        "token_id": "21742633143463906290569050155826241533067272736897614950488156847949938836455",
        "cost_per_token": "0.000015",
        "run_key": "exp42abc",
        "local": {"api_key": "EMPTY"},
        "key_file": "/run/secrets/news",
        "api_key_env": "NEWS_API_KEY",
        "url": "https://news.example/v2?q=ferry&page=2",
        "revision": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
    }
    agent = f"cmd:sh {write('agent.sh', 'echo 0.5')} --max-tokens 100 --key probability"
    assert cli_json("run", "r", "--agent", agent, "--config", json.dumps(config))["closed"]


@pytest.fixture
def custom():
    write("metric.py", "def loss(prediction, outcome):\n    return 0.5\n")
    study = Study.init(custom_metric="metric.py:loss", worst=1)
    study.declare([case("A", kind="custom", outcome=1), case("B", kind="custom", outcome=1)])
    return study


def test_a_custom_prediction_with_a_key_fails_its_case(custom):
    answer = f"{{'api_key': {KEY[::-1]!r}[::-1]}} if brief.id == 'A' else {{'token': 'yes'}}"
    write("agent.py", f"def forecast(brief):\n    return {answer}\n")
    cli("run", "r", "--agent", "agent.py:forecast")
    assert custom.causes() == {"A": "invalid"}
    assert custom.answers()["B"]["value"] == {"token": "yes"}
    assert KEY.encode() not in every_byte("ledger.db")


def test_a_models_custom_prediction_with_a_key_fails_its_case(custom, serve, monkeypatch):
    monkeypatch.setenv("NEWS_API_KEY", PLAIN_KEY)
    cli("run", "r", "--agent", "openai:m", "--base-url", serve(lambda _: chat({"prediction": PLAIN_KEY})).url)
    assert custom.causes() == {"A": "invalid", "B": "invalid"}
    assert PLAIN_KEY.encode() not in every_byte("ledger.db")


def test_an_imported_custom_prediction_with_a_key_is_refused(custom):
    file = jsonl("predictions.jsonl", [{"id": "A", "prediction": {"source": f"https://x.example/?api_key={KEY}"}}])
    assert KEY not in cli("predict", "r", file, status=2).stderr
    assert custom.answers() == {}


@pytest.fixture
def fetched(study):
    """Only A's search finds the licensed text."""

    def search(query, as_of, k, recency):
        text = LICENSED if "Will A" in query else "Nothing of note."
        return [{"id": "d", "text": text, "title": "New ferry due by spring", "indexed_at": "2025-01-01"}]

    study.fetch(search)
    return study


def test_a_copy_withholds_every_message_and_each_rationale_that_quotes(fetched):
    rationales = {
        "A": f"As reported, “{LICENSED.upper()}”",
        "B": f"I remember this: {LICENSED}",  # which is another case's document
        "C": "Ferries tend to be late.",
    }

    def agent(brief):
        if brief.id == "D":
            raise ValueError("I could not parse this ledger's evidence")
        return {"probability": 0.5, "rationale": rationales[brief.id]}

    fetched.run("r", agent)
    published = cli_json("publish", "-o", "public.db")
    assert published["cases"]["quoting_rationales"] == ["A", "B"]
    assert published["failure_messages"] == 1
    copy = Study.open("public.db")
    assert {row["case_id"]: row["rationale"] for row in copy.rows("predictions")} == {
        "A": "[withheld]",
        "B": "[withheld]",
        "C": "Ferries tend to be late.",
    }
    assert "message=[withheld]" in cli("log", "--db", "public.db").stdout
    cli("report", "public.db")
    for name in ("public.db", "report.html"):
        assert b"harbour" not in every_byte(name).lower()
        assert b"could not parse" not in every_byte(name)
    cli("verify", "public.db", "--allow", "withheld")
    assert "could not parse" in cli("log").stdout


def test_a_rationale_that_repeats_the_question_stays_public():
    study = Study.init()
    study.declare([case("A", question=f"Is this true? {LICENSED}", outcome=1)])
    study.fetch(lambda query, as_of, k, recency: [{"text": LICENSED, "indexed_at": "2025-01-01"}])
    study.predict("r", [{"id": "A", "probability": 0.5, "rationale": f"It asks whether {LICENSED}"}])
    assert "a question, a query" in cli("publish", "-o", "public.db").stderr
    assert Study.open("public.db").answers()["A"]["rationale"].startswith("It asks")


def test_a_rationale_is_withheld_if_it_holds_what_is_known_for_a_secret_by_now(study):
    study.predict("r", [{"id": "A", "probability": 0.5, "rationale": f"By {PLAIN_KEY}."}])
    cli("publish", "-o", "public.db", env={"NEWS_API_KEY": PLAIN_KEY})
    assert PLAIN_KEY.encode() not in every_byte("public.db")


def test_publish_refuses_older_events_that_leak_and_names_no_value():
    shutil.copy(ROOT / "tests/fixtures/format-2/leaky.db", "ledger.db")
    seqs = {event["type"]: event["seq"] for event in Study.open().events()}
    said = cli("publish", "-o", "public.db", status=1).stderr
    assert f"event {seqs['prediction.failed']} (prediction.failed) holds a credential" in said
    assert f"event {seqs['prediction.committed']} (prediction.committed) holds a long quotation" in said
    assert "made0up1for2a3test" not in said
    assert "harbour" not in said
    assert not Path("public.db").exists()
    assert "Warning: the copy is public as it stands" in cli("publish", "-o", "public.db", "--force").stderr
    cli("verify", "public.db", "--allow", "withheld")


def test_publish_refuses_an_agents_own_query_that_quotes(fetched):
    def agent(brief):
        brief.search(brief.evidence[0].text)
        return 0.5

    fetched.run("r", agent, source=lambda query, as_of, k, recency: [])
    assert "(evidence.fetched) holds a long quotation" in cli("publish", "-o", "public.db", status=1).stderr


def test_publish_refuses_a_secret_in_a_question():
    Ledger.init().declare([*CASES, case("E", question=f"Will https://x.example/feed?api_key={KEY} say so?")])
    assert "(case.declared) holds a credential" in cli("publish", "-o", "public.db", status=1).stderr


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("config/.env", f"NEWS_API_KEY={PLAIN_KEY}"),
        (".env", f"PART={PLAIN_KEY[:9]}\nNEWS_API_KEY=${{PART}}{PLAIN_KEY[9:]}"),
    ],
)
def test_a_programs_key_is_found_however_its_dotenv_is_kept(study, file, text):
    Path("code/config").mkdir(parents=True)
    write(f"code/{file}", text)
    write("code/agent.py", CARELESS.format(file=file))
    cli("run", "r", *WAYS["program"])
    assert len(study.answers()) == 3
    assert files_with(PLAIN_KEY, "r") == []


def test_the_id_in_a_link_is_kept(study):
    link = f"https://news.example/story?id={KEY * 2}&lang=en"
    study.predict("r", [{"id": "A", "probability": 0.5, "rationale": f"See {link}&u={KEY}", "cites": [link]}])
    assert study.answers()["A"]["rationale"] == f"See {link}&u=[redacted]"
    assert study.answers()["A"]["cites"] == [link]


def test_the_report_of_an_older_ledger_lacks_the_key_in_its_failure():
    shutil.copy(ROOT / "tests/fixtures/format-2/leaky.db", "ledger.db")
    cli("report")
    assert b"news.example" in every_byte("report.html")
    assert b"made0up1for2a3test" not in every_byte("report.html")


def test_attest_refuses_a_command_that_is_known_by_now_to_hold_a_secret(study):
    cli("run", "r", "--agent", f"cmd:sh {write('agent.sh', 'echo 0.5')} {PLAIN_KEY}")
    cli("reveal")
    refused = cli("attest", "r", "-o", "score.json", status=1, env={"NEWS_API_KEY": PLAIN_KEY})
    assert PLAIN_KEY not in refused.stdout + refused.stderr
    assert not Path("score.json").exists()


def test_a_key_from_a_file_of_secrets_beside_the_agent_is_in_no_file(study):
    write("secrets.json", json.dumps({"news_api_key": KEY}))
    reading = "import json\nused = json.load(open('secrets.json'))['news_api_key']\n"
    write("agent.py", reading + "f = lambda brief: {'probability': 0.5, 'rationale': f'401 for /v6/{used}/latest'}\n")
    cli("run", "r", "--agent", "agent.py:f")
    assert study.answers()["A"]["rationale"] == "401 for /v6/[redacted]/latest"
    assert files_with(KEY, "r") == []
