"""A study with failed, voided, corrected, unblinded and abandoned work, for the tests of the report."""

import random
import re
from datetime import date, timedelta

from ledger import Prediction
from servers import Server, chat
from studies import Study, case, jsonl

SIZE = 40  # questions, each at three cutoffs
LEADS = (28, 14, 7)
ODD_ID = "rate cut/50% #1+é&x=y"
FAILURE = "the feed <b>broke</b>: see https://status.example/incident/7."
TOWNS = ["Zürich", "São Paulo", "Kraków", "Tromsø", "Lyon"]

_chance = random.Random(7)
LIKELIHOODS = [_chance.choice([0.1, 0.3, 0.7, 0.9]) for _ in range(SIZE)]
OUTCOMES = [int(_chance.random() < likelihood) for likelihood in LIKELIHOODS]
CORRECTED, VOIDED, UNRESOLVED, FAILED, RETRIED = "q3", "q4", "q5", "q6", "q7"


def resolves(number):
    return date(2025, 4, 1) + timedelta(number)


def at(question, lead):
    return f"{question}@{resolves(int(question[1:])) - timedelta(lead)}"


def _questions():
    for n in range(SIZE):
        yield {
            "id": f"q{n}",
            "question": f"Will {TOWNS[n % 5]}\N{RIGHT SINGLE QUOTATION MARK}s council pass “measure {n}”?",
            "resolves": str(resolves(n)),
            "query": "council",
            "topic": "budget" if n % 2 else "transport",
            "outcome": None if f"q{n}" == UNRESOLVED else OUTCOMES[n],
        }


def _forecast(number, cutoff, noise):
    """Nearer the outcome as its day comes closer."""
    lead = (resolves(number) - cutoff).days
    chance = random.Random(f"{number} {lead} {noise}")
    sure = LIKELIHOODS[number] + (OUTCOMES[number] - LIKELIHOODS[number]) * (28 - lead) / 45
    return round(min(0.97, max(0.03, sure + chance.uniform(-noise, noise))), 2)


def _model(request):
    """Searches once, and then answers."""
    messages = request.json["messages"]
    number = int(re.search(r"measure (\d+)", messages[1]["content"])[1])
    cutoff = date.fromisoformat(re.search(r"Today: (\S+)", messages[1]["content"])[1])
    if len(messages) == 2:
        reply = chat({"search": "poll"}, reasoning_content="A poll would help.")
    else:
        answer = {"probability": _forecast(number, cutoff, 0.1), "confidence": 0.8, "cites": ["poll"]}
        reply = chat({"rationale": f"The poll points to a narrow margin on item {number}.", **answer})
    return reply | {"model": "gpt-4o", "usage": {"prompt_tokens": 900, "completion_tokens": 60, "cost": 0.002}}


def _tool_user():
    tried = set()

    def agent(brief):
        question = brief.id.partition("@")[0]
        is_first_try = brief.id not in tried
        tried.add(brief.id)
        if question == FAILED or (question == RETRIED and is_first_try):
            raise RuntimeError(FAILURE)
        probability = _forecast(int(question[1:]), brief.cutoff, 0.45)
        call = {"id": "1", "type": "function", "function": {"name": "minutes", "arguments": '{"pages": 3}'}}
        transcript = [
            {"role": "user", "content": brief.question},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": '{"speakers": 12, "tone": "heated"}'},
            {"role": "assistant", "content": f"About {probability}."},
        ]
        usage = {"input": 300, "output": 20, "cost": 0.00004}
        return Prediction(probability, rationale="The café minutes suggest so.", usage=usage, transcript=transcript)

    return agent


def _other_kinds(study):
    rows = [
        case(ODD_ID, question="Who wins the derby?", options="home|draw|away", outcome="draw"),
        case("crowd", question="How many attend?", kind="numeric", low=0, high=200_000, outcome=123456),
        case("sure", question="Will the sun rise?", outcome=1),
    ]
    rows[1]["levels"] = [0.1, 0.25, 0.5, 0.75, 0.9]
    study.declare(rows, split="dev")
    quantiles = {"0.1": 90000, "0.25": 110000, "0.5": 123457, "0.75": 140000.123456, "0.9": 165000}
    forecasts = [
        {"id": ODD_ID, "probabilities": {"home": 0.5, "draw": 0.2, "away": 0.3}},
        {"id": "crowd", "quantiles": quantiles},
        {"id": "sure", "probability": 0.99999},
    ]
    study.predict("by-hand", forecasts, split="dev")
    study.run("uniform", "uniform", split="dev")
    study.reveal(split="dev")


def troubled_study(folder):
    Study.new_key(folder / "key.pem")
    study = Study.init(folder / "ledger.db", key=folder / "key.pem")
    _other_kinds(study)
    study.declare(list(_questions()), lead_days=LEADS, tag=["topic"])
    documents = [
        {"id": "agenda", "text": "The council meets soon.", "url": "https://town.example/agenda"},
        {"id": "poll", "text": "A poll finds 52% in favour.", "title": "Poll", "url": "https://news.example/poll"},
    ]
    corpus = "corpus:" + jsonl(folder / "news.jsonl", [d | {"indexed_at": "2025-01-01"} for d in documents])
    study.fetch(corpus, split="test")
    server = Server(_model)
    study.run("gpt", "openai:gpt-4o", base_url=server.url, source=corpus, knowledge_cutoff="2024-01-01", primary=True)
    server.stop()
    agent = _tool_user()
    for _ in range(2):
        study.run("tool-user", agent)
    study.close("tool-user")
    ids = [at(f"q{n}", lead) for n in range(SIZE) for lead in LEADS]
    study.predict("an-agent-that-seldom-answers", [{"id": name, "probability": 0.5} for name in ids[:6]])
    study.close("an-agent-that-seldom-answers")
    study.predict("gave-up", [{"id": name, "probability": 0.9} for name in ids[:2]])
    study.close("gave-up", abandon=True)
    study.void([at(VOIDED, 28)], reason="It was worded in two ways.")
    study.reveal(split="test")
    study.correct([{"id": CORRECTED, "outcome": 1 - OUTCOMES[3]}], reason="The recount reversed it.")
    hindsight = [{"id": at(f"q{n}", lead), "probability": OUTCOMES[n]} for n in range(SIZE) for lead in LEADS]
    study.predict("hindsight", hindsight, unblinded=True)
    study.score()
    return study
