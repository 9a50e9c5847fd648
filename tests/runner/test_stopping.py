"""However a run stops, no reply that came is bought again. A loopback server counts the replies that it delivers."""

import json
import re
import resource
import signal
import sqlite3
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import get_context

import pytest
from pytest import approx

from ledger import LedgerError, Prediction, Search, Unavailable
from ledger.stopping import GRACE
from servers import RawServer, asked_about, chat, hits
from studies import LEDGER, Study, case, cli, cli_json, wait_for, write

pytestmark = pytest.mark.slow

CASES = 12
SAMPLES = 5
NO_CREDIT = (429, {"error": {"type": "insufficient_quota", "message": "You have no credit."}})


class Provider:
    """It answers `budget` requests. The later ones get `refusal`, or else are held until `go` is set."""

    def __init__(self, serve, budget, refusal=None):
        self.budget = budget
        self.refusal = refusal
        self.delivered = Counter()
        self.held = 0
        self.go = threading.Event()
        self._lock = threading.Lock()
        self.url = serve(self._answer).url
        self.command = ["run", "m", "--agent", "openai:m", "--base-url", self.url, "--samples", SAMPLES]
        self.command += ["--concurrency", 4]

    def _answer(self, request):
        with self._lock:
            self.budget -= 1
            is_over = self.budget < 0 and not self.go.is_set()
            self.held += is_over
        if is_over and self.refusal:
            return self.refusal
        if is_over:
            self.go.wait(120)
        with self._lock:
            self.delivered[asked_about(request)] += 1
        return chat({"probability": 0.5})

    def bought_twice(self, study):
        """After a resume."""
        self.go.set()
        assert cli_json(*self.command)["closed"]
        assert {len(data["samples"]) for data in study.answers().values()} == {SAMPLES}
        assert study.codes() == []
        return self.delivered.total() - CASES * SAMPLES


@pytest.fixture
def study():
    made = Study.init()
    made.declare([case(f"c{n:02}") for n in range(CASES)])
    return made


class Running:
    """A command in a process of its own."""

    def __init__(self, process):
        self.process = process
        self.said = ""

    def until_it_says(self, words):
        while words not in self.said:
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line

    def status(self):
        self.said += self.process.stderr.read()
        assert "Traceback" not in self.said
        return self.process.wait()

    def number(self, pattern):
        return int(re.search(pattern, self.said)[1])


@contextmanager
def running(command, hang_up=signal.SIG_DFL):
    def set_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, hang_up)

    words = [*LEDGER, *map(str, command)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=set_signals) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


def answers_kept(message):
    predictions, others = re.search(r"Kept (\d+) predictions?(?:, and (\d+) answer)?", message).groups("0")
    return int(predictions) * SAMPLES + int(others)


@pytest.mark.parametrize(("refusal", "code"), [(NO_CREDIT, "no-credit"), ((401, {}), "bad-key")])
def test_spent_credit_or_a_bad_key(study, serve, refusal, code):
    provider = Provider(serve, 27, refusal)
    error = cli_json(*provider.command, status=3)["error"]
    assert (error["code"], answers_kept(error["message"])) == (code, 27)
    assert "No answer was lost" in error["message"]
    assert provider.held <= 4  # each thread meets it once at most
    assert provider.bought_twice(study) == 0
    assert study.rows("runs")[0]["input_tokens"] == 10 * CASES * SAMPLES


def test_spent_credit_on_a_process_pool(study, serve):
    provider = Provider(serve, 13, NO_CREDIT)
    with ProcessPoolExecutor(2, get_context("forkserver")) as pool, pytest.raises(Unavailable) as caught:
        study.run("m", "openai:m", base_url=provider.url, samples=SAMPLES, executor=pool)
    assert answers_kept(caught.value.message) == 13
    assert provider.bought_twice(study) == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda stop: stop.name)
def test_a_signal_keeps_what_has_come_and_waits_for_what_is_on_its_way(study, serve, stop):
    provider = Provider(serve, 23)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        run.process.send_signal(stop)
        run.until_it_says("Stopping")
        if stop == signal.SIGHUP:
            run.process.send_signal(stop)  # from the shell, after the terminal's
        provider.go.set()
        assert run.status() == 130
    assert answers_kept(run.said) == provider.delivered.total() == 27
    assert provider.bought_twice(study) == 0


def test_a_second_interrupt_leaves_the_requests_in_flight_and_keeps_the_rest(study, serve):
    provider = Provider(serve, 23)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        run.process.terminate()
        run.until_it_says("Interrupt again")
        run.process.terminate()
        assert run.status() == 130
    assert (answers_kept(run.said), run.number(r"Left (\d+) cases")) == (23, 4)
    assert provider.bought_twice(study) == 4  # the server answers those, though nobody listens


def test_answers_are_saved_though_nothing_reads_the_messages_any_more(study, serve):
    provider = Provider(serve, 23)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        run.process.stderr.close()
        run.process.send_signal(signal.SIGINT)
        provider.go.set()
        assert run.process.wait() == 130
    assert study.rows("runs")[0]["input_tokens"] == 10 * provider.delivered.total()


def test_nohup_is_respected(study, serve):
    provider = Provider(serve, 23)
    with running(provider.command, hang_up=signal.SIG_IGN) as run:
        wait_for(lambda: provider.held == 4)
        run.process.send_signal(signal.SIGHUP)
        provider.go.set()
        assert (run.status(), len(study.answers())) == (0, CASES)


@contextmanager
def holding(study, how):
    with closing(sqlite3.connect(study.path, timeout=60, isolation_level=None)) as db:
        db.execute(how)
        db.execute("SELECT count(*) FROM events").fetchall()
        yield


@pytest.mark.parametrize("how", ["BEGIN", "BEGIN IMMEDIATE"], ids=["a reader", "a writer"])
def test_a_held_lock_is_waited_for_past_its_time_limit(study, serve, monkeypatch, how):
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0.3")
    provider = Provider(serve, 7)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        with holding(study, how):
            provider.go.set()
            run.until_it_says("Waiting for it")
            monkeypatch.delenv("LEDGER_LOCK_TIMEOUT")
            assert len(study.answers()) < CASES  # and others can still read
        assert (run.status(), len(study.answers())) == (0, CASES)
    assert provider.bought_twice(study) == 0


def test_one_interrupt_does_not_give_up_on_a_held_lock_but_two_do(study, serve):
    provider = Provider(serve, 0)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        with holding(study, "BEGIN"):
            provider.go.set()
            run.until_it_says("Waiting for it")
            run.process.terminate()
            run.until_it_says("Interrupt again")
            run.process.terminate()
            assert run.status() == 130
    assert "No answer was lost." in run.said
    assert provider.bought_twice(study) == 0  # they were waiting beside the ledger


SEARCHER = "def agent(brief):\n    return len(brief.search(brief.id)) / 2\n"


def test_a_wait_for_the_lock_is_not_an_agents_time_and_its_searches_are_kept(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "search-key")
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0.3")
    go = threading.Event()
    archive = serve(lambda request: go.wait(120) and hits("found"))
    command = ["run", "r", "--agent", f"{write('agent.py', SEARCHER)}:agent", "--concurrency", 4, "--timeout", 5]
    with running([*command, "--source", "ariselabs", "--source-url", archive.url]) as run:
        wait_for(lambda: len(archive.requests) == 4)
        with holding(study, "BEGIN EXCLUSIVE"):
            go.set()
            run.until_it_says("Waiting for it")
            run.process.terminate()
            run.until_it_says("Interrupt again")
            run.process.send_signal(signal.SIGHUP)
            time.sleep(GRACE + 1)  # which is past the time limit too
        assert run.status() == 130
    assert (len(study.answers()), study.causes(), len(archive.requests)) == (4, {}, 4)


def test_an_interrupt_waits_for_the_samples_on_an_executor(study, serve, monkeypatch):
    monkeypatch.setattr("ledger.stopping.GRACE", 0.01)
    provider = Provider(serve, 2)
    ticks = []

    def interrupt_once(task, done, total):
        if provider.held:
            ticks.append(task)
            if len(ticks) == 1:
                raise KeyboardInterrupt
            if len(ticks) == 4:
                provider.go.set()

    with ProcessPoolExecutor(1, get_context("forkserver")) as pool, pytest.raises(KeyboardInterrupt):
        watched = Study.open(study.path, progress=interrupt_once)
        watched.run("m", "openai:m", base_url=provider.url, samples=SAMPLES, executor=pool)
    assert (len(study.answers()), provider.bought_twice(study)) == (1, 0)


def test_the_usage_of_a_case_that_is_voided_meanwhile_is_kept(study):
    def agent(brief):
        study.void(brief.id, reason="ill-posed")
        return Prediction(0.5, usage={"cost": 1})

    study.run("r", agent, limit=1)
    assert (study.answers(), study.rows("runs")[0]["cost"], study.codes()) == ({}, 1, [])


def set_room(run, size):
    """No file of the process can grow past this size, as on a full disk."""
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_that_is_then_freed(study, serve):
    provider = Provider(serve, 3)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        set_room(run, 0)
        provider.go.set()
        run.until_it_says("Make room")
        set_room(run, resource.RLIM_INFINITY)
        assert run.status() == 3
    assert answers_kept(run.said) == provider.delivered.total()
    assert "storage: " in run.said
    assert provider.bought_twice(study) == 0


def test_a_disk_that_stays_full_loses_as_many_answers_as_it_says(study, serve, monkeypatch):
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0.5")
    provider = Provider(serve, 3)
    with running(provider.command) as run:
        wait_for(lambda: provider.held == 4)
        set_room(run, 0)
        provider.go.set()
        assert run.status() == 3
    assert run.number(r"Could not save (\d+) answers") == provider.bought_twice(study) > 0


def test_an_agents_own_search_also_waits_for_room(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "search-key")
    go = threading.Event()
    archive = serve(lambda request: go.wait(120) and hits("found"))
    write("agent.py", SEARCHER)
    command = ["run", "r", "--agent", "agent.py:agent", "--source", "ariselabs", "--source-url", archive.url]
    with running(command) as run:
        wait_for(lambda: archive.requests)
        set_room(run, 0)
        go.set()
        run.until_it_says("Make room")
        set_room(run, resource.RLIM_INFINITY)
        assert run.status() == 3
    assert (cli_json(*command)["closed"], len(archive.requests)) == (True, CASES)


def test_a_run_that_another_command_closes_says_what_it_could_not_save(study):
    def agent(brief):
        study.close("r")
        return 0.5

    with pytest.raises(LedgerError, match=r"run-changed.* Kept 0 predictions. Could not save 1 answer\."):
        study.run("r", agent, limit=1)


def test_fetch_also_waits_for_a_held_lock(study, serve, monkeypatch):
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0.3")
    monkeypatch.setenv("ARISELABS_API_KEY", "search-key")
    go = threading.Event()
    archive = serve(lambda request: go.wait(120) and hits("found"))
    with running(["fetch", "--source", "ariselabs", "--base-url", archive.url]) as run:
        wait_for(lambda: archive.requests)
        with holding(study, "BEGIN"):
            go.set()
            run.until_it_says("Waiting for it")
        assert run.status() == 0
    assert (len(archive.requests), len(study.events("evidence.fetched"))) == (CASES, CASES)


def test_a_search_and_a_repair_in_the_middle_of_a_sample_are_not_bought_again(serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "search-key")
    study = Study.init()
    study.declare([case("A")])
    found = [(402, {}), hits("found it", id="d1")]
    archive = serve(lambda request: found.pop(0))
    replies = [chat({"search": "ferry"}), chat("Hm."), NO_CREDIT, chat({"probability": 0.7, "cites": ["d1"]})]
    model = serve(lambda request: replies.pop(0))
    options = {"base_url": model.url, "source": Search("ariselabs", base_url=archive.url)}
    for _ in range(2):  # the search service has no credit, and then the model has none
        with pytest.raises(Unavailable, match=r"no-credit.*1 answer about"):
            study.run("m", "openai:m", **options)
    assert study.run("m", "openai:m", **options).details["closed"]
    assert model.requests[-1].json == model.requests[-2].json
    assert [message["role"][0] for message in model.requests[-1].json["messages"]] == list("suauau")
    assert (replies, found, "unseen" in study.answers()["A"]) == ([], [], False)


def test_a_lost_worker_does_not_hide_the_samples_of_an_earlier_failure(study, serve):
    provider = Provider(serve, 3, NO_CREDIT)
    options = {"base_url": provider.url, "samples": SAMPLES, "concurrency": 1}
    with pytest.raises(Unavailable):
        study.run("m", "openai:m", **options)
    with ThreadPoolExecutor() as gone:
        pass
    study.run("m", "openai:m", executor=gone, **options)
    assert set(study.causes().values()) == {"lost"}
    assert provider.bought_twice(study) == 0


def priced(request):
    return chat({"probability": 0.5}) | {"usage": {"prompt_tokens": 10, "completion_tokens": 3, "cost": 0.01}}


def test_a_budget_of_money_stops_between_samples_and_the_run_resumes(study, serve):
    server = serve(priced)
    command = ["run", "m", "--agent", "openai:gpt-4o", "--base-url", server.url, "--samples", SAMPLES]
    done = cli(*command, "--max-cost", 0.07, "--concurrency", 1)
    assert "cost $0.070: 1 committed" in done.stdout
    assert ("the budget of $0.07 is spent" in done.stderr, answers_kept(done.stderr)) == (True, 7)
    assert cli_json(*command, "--max-cost", 0)["committed"] == 0
    assert (cli_json(*command, "--max-cost", 5)["cost"], len(server.requests)) == (approx(0.53), CASES * SAMPLES)
    assert study.rows("runs")[0]["cost"] == approx(0.6)


@pytest.mark.parametrize("agent", ["openai:unheard-of", "uniform", lambda brief: 0.5])
def test_a_budget_of_money_needs_a_price(study, serve, agent):
    options = {"base_url": serve(priced).url} if agent == "openai:unheard-of" else {}
    with study.refuses("bad-input", "price"):
        study.run("r", agent, max_cost=1, **options)


def test_an_agent_that_has_reported_its_cost_can_be_held_to_a_budget(study):
    def agent(brief):
        return Prediction(0.5, usage={"cost": 1} if brief.id < "c05" else None)

    study.run("r", agent, limit=1)
    assert study.run("r", agent, max_cost=2).counts["committed"] == 2
    with pytest.raises(LedgerError, match=r'"c05" has no known cost.*Kept 3 predictions'):
        study.run("r", agent, max_cost=100)


def test_an_agent_that_raises_may_have_paid_and_so_cannot_be_held_to_a_budget(study):
    def agent(brief):
        return Prediction(1 / (brief.id == "c00"), usage={"cost": 1})

    study.run("r", agent, limit=1)
    with pytest.raises(LedgerError, match='"c01" has no known cost'):
        study.run("r", agent, max_cost=100)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x"),
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + json.dumps(chat({"probability": 0.5})).encode(), b" "),
    ],
    ids=["a header", "102 Processing", "a body"],
)
def test_the_time_limit_bounds_a_reply_that_trickles(study, serve, monkeypatch, start, drip):
    def trickle(connection):
        connection.recv(1 << 16)
        connection.sendall(start)
        while True:
            connection.sendall(drip)
            time.sleep(0.02)

    monkeypatch.setenv("ARISELABS_API_KEY", "search-key")
    url = serve(trickle, RawServer).url
    study.run("m", "openai:m", base_url=url, timeout=0.5, retries=0, limit=1)
    assert study.causes() == {"c00": "timeout"}
    assert study.fetch(Search("ariselabs", base_url=url, timeout=0.5, retries=0), limit=1).counts["failed"] == 1


def test_the_time_limit_holds_over_tls_on_a_connection_that_is_used_again(study, serve, monkeypatch):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    body = json.dumps(chat({"probability": 0.5})).encode()

    def answer_once_then_trickle(connection):
        with tls.wrap_socket(connection, server_side=True) as secure:
            for reply in (b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body), b"HTTP/1.1 200 "):
                while not secure.recv(1 << 16).endswith(b"}"):
                    pass
                secure.sendall(reply)
            while True:
                secure.sendall(b"x")
                time.sleep(0.02)

    url = serve(answer_once_then_trickle, RawServer).url.replace("http", "https")
    study.run("m", "openai:m", base_url=url, timeout=1, retries=0, limit=3, concurrency=1)
    assert (list(study.answers()), study.causes()) == (["c00", "c02"], {"c01": "timeout"})


@pytest.mark.parametrize("agent", ["openai:m", "cmd:echo 0.5", lambda brief: 0.5], ids=["model", "program", "python"])
def test_the_time_limit_bounds_a_case_on_an_executor_that_never_starts_it(study, serve, monkeypatch, agent):
    monkeypatch.setattr("ledger.runner.execution._RETURN_GRACE", 0)
    options = {"base_url": serve(priced).url} if agent == "openai:m" else {}
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait)
        study.run("r", agent, executor=pool, timeout=0.1, limit=1, **options)
        release.set()
    assert study.causes() == {"c00": "timeout"}


def test_a_model_that_runs_out_of_time_on_an_executor_keeps_its_samples(study, serve):
    provider = Provider(serve, 3)
    with ThreadPoolExecutor(1) as pool:
        study.run("m", "openai:m", base_url=provider.url, samples=SAMPLES, executor=pool, timeout=1.5, limit=1)
    (failure,) = study.data("prediction.failed")
    assert (failure["cause"], len(study.transcript(failure)["samples"]), provider.held) == ("timeout", 3, 1)


def test_an_answer_that_comes_too_late_is_a_failure_that_keeps_its_usage(study):
    def agent(brief):
        if brief.id == "c00":
            wait_for(study.causes)
        else:
            wait_for(lambda: "too late" in json.dumps([study.transcript(d) for d in paid(study)]))
        return Prediction(0.5, rationale="too late", usage={"input": 7, "output": 1})

    def paid(study):
        return [data for data in study.data("prediction.failed") if "usage" in data]

    study.run("r", agent, timeout=1, limit=2)
    assert (paid(study)[0]["case"], paid(study)[0]["cause"], "c00" in study.answers()) == ("c00", "timeout", False)
