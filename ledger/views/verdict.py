"""A verdict in words, alike on the terminal, in a notebook and in the report."""

from collections.abc import Iterator
from typing import NamedTuple

from ledger.kernel.text import count
from ledger.scoring.kinds import KINDS
from ledger.verdict.names import describe_subset
from ledger.verdict.policy import ALLOW_WITHHELD, Policy
from ledger.verdict.questions import Question
from ledger.verdict.result import Answer, Level, Reason, Verdict, VerdictRun
from ledger.views.labels import (
    figure,
    interval_label,
    metric_name,
    quoted,
    rank_label,
    run_with_agent,
    standing,
    unclipped_label,
)

_LEVELS: dict[Level, str] = {
    "self-reported": (
        "Self-reported: the operator chose the cases, ran the agent and could see the outcomes, so a cheat that left "
        "no trace is not ruled out."
    ),
    "custodied": (
        "Custodied: the custodian whom {trusts} chose the cases and kept the outcomes. The operator ran the agent, "
        "and could look up public outcomes."
    ),
    "refereed": (
        "Refereed: the referee whom {trusts} chose the cases, and ran this entry in the sandbox. Its author or its "
        "model may still have known outcomes that were already public."
    ),
    "prospective": (
        "Prospective: the forecasts were time-stamped before the events. You still trust the time stamp, the outcomes "
        "and their dates, and that no rival ledger exists."
    ),
}


class _Wording(NamedTuple):
    question: str
    right: str  # the answer with which a score stands
    wrong: str


_QUESTIONS: dict[Question, _Wording] = {
    "known": _Wording("Could it have known?", "Nothing in the record shows it.", "Yes"),
    "counted": _Wording("Is every case counted?", "Yes.", "Not as it should be"),
    "picked": _Wording("Was it picked?", "No.", "Yes"),
}


class WordedVerdict(NamedTuple):
    title: str  # the result and the level
    headline: list[str]  # the number, or why there is none
    problems: list[str]  # the reasons to fail that answer none of the questions
    answers: list[tuple[str, str]]  # each question, with its answer
    level: str | None  # whom the reader must still trust, for a score that stands
    advice: str | None  # for a reader who has the command


class Checker(NamedTuple):
    """Whoever chose the waivers, and whom to trust."""

    name: str  # at the start of a sentence
    trusts: str


_THE_READER = Checker("You", trusts="you trust")


def worded(verdict: Verdict, checker: Checker = _THE_READER) -> WordedVerdict:
    asked = {answer["question"] for answer in verdict["questions"]}
    title = f"{verdict['result'].upper()} ({verdict['level']})"
    if verdict["waived"]:
        title += f", with {count(len(verdict['waived']), 'reason')} to fail waived"
    if verdict["warnings"] and verdict["result"] == "pass":
        title += f", {'and' if verdict['waived'] else 'with'} {count(len(verdict['warnings']), 'warning')}"
    return WordedVerdict(
        title=title,
        headline=list(_headline(verdict)),
        problems=[_reason(reason) for reason in verdict["reasons"] if reason["question"] not in asked],
        answers=[
            (_QUESTIONS[each["question"]].question, _answer(verdict, each, checker)) for each in verdict["questions"]
        ],
        advice=_advice(verdict),
        level=_LEVELS[verdict["level"]].format(trusts=checker.trusts) if verdict["result"] == "pass" else None,
    )


def waivers(reasons: list[Reason]) -> str:
    """Return the options that would waive these reasons."""
    return " ".join(dict.fromkeys(reason["waiver"] for reason in reasons if reason["waiver"]))


def waivers_given(policy: Policy) -> list[str]:
    """Return the waivers of a policy, as the words of a command."""
    words = []
    for word in policy.allow:
        if word != ALLOW_WITHHELD:
            words += ["--allow", word]
    for code in policy.ignore:
        words += ["--ignore", code]
    if policy.due is not None:
        words += ["--due-by", policy.due]
    if policy.max_missing is not None:
        words += ["--max-missing", str(policy.max_missing)]
    return words


def _run(run: VerdictRun) -> str:
    return run_with_agent(run["run"], run["agent"])


def _headline(verdict: Verdict) -> Iterator[str]:
    is_objected_to = any(reason["question"] for reason in verdict["reasons"])
    now = [score["value"] for score in verdict["scores"]]
    cites_another = len(verdict["cited"]) > 0 and verdict["cited"] != now
    if cites_another and verdict["subject"] is not None:
        cited = " and ".join(figure(value) for value in verdict["cited"])
        comment = ", which does not stand" if is_objected_to else ""
        yield f"The attestation cites {cited}{comment}. As the ledger now is:"
    for score in verdict["scores"]:
        assert verdict["subject"] is not None and score["value"] is not None, "a verdict has only such scores"
        kind = "" if len(verdict["scores"]) == 1 else f" {score['kind']}"
        cases = count(score["counts"]["scored"], f"{verdict['role']}{kind} case")
        if verdict["where"]:
            cases += f" with {describe_subset(verdict['where'])}"
        if verdict["average_over"] is not None:
            cases += f", averaged over {quoted(verdict['average_over'])}"
        has = f"{_run(verdict['subject'])} has a {metric_name(score['metric'], score['custom_metric'])} score"
        unclipped = verdict["unclipped"] if KINDS[score["kind"]].has_range else {}
        beside = unclipped_label(unclipped.get(verdict["subject"]["run"]))
        yield f"{has} of {figure(score['value'])} ({interval_label(score['ci'])}{beside}) on {cases}."
        for rank in verdict["ranks"]:
            if rank["kind"] == score["kind"]:
                yield f"It {rank_label(rank)}."
        paired = score["against"]
        if verdict["against"] and paired and paired["value"] is not None and paired["difference"] is not None:
            rival = f"{_run(verdict['against'])} at {figure(paired['value'])}"
            if verdict["against"]["mode"] != "blind":
                rival = f"the unblinded {rival}"
            difference = f"difference {figure(paired['difference'])}, {interval_label(paired['ci'])}"
            if (rivals := unclipped.get(verdict["against"]["run"])) is not None:
                rival += f", or {figure(rivals)} unclipped"
            sentence = f"It is {standing(paired['ci'])} {rival} ({difference})"
            if "rival" in verdict["chosen_afterwards"]:
                sentence += ", a rival that was chosen afterwards"
            if imputed := paired["counts"]["imputed"]:
                sentence += f", which left {count(imputed, 'case')} unanswered"
            if paired["uniform"] is not None and paired["value"] > paired["uniform"]:
                sentence += f". That run is itself worse than uniform answers, at {figure(paired['uniform'])}"
            yield f"{sentence}."
    if verdict["why_no_score"] is not None:
        sound = "The record is sound, but no" if verdict["result"] == "intact" else "No"
        yield f"{sound} score is vouched for: {verdict['why_no_score']}."
    elif is_objected_to and not cites_another:
        yield "That score does not stand."


def _reason(reason: Reason) -> str:
    message = reason["message"].removesuffix(".")
    # A message can begin with the name of a field, which must keep its case.
    if message.partition(" ")[0].isalpha():
        message = message[0].upper() + message[1:]
    return f"{message} ({reason['code']})."


def _answer(verdict: Verdict, answer: Answer, checker: Checker) -> str:
    question = answer["question"]
    if answer["status"] == "ok" and question == "known" and verdict["warnings"]:
        return f"Nothing in the record proves it, but read the warnings. {answer['facts']}"
    if answer["status"] == "ok":
        return f"{_QUESTIONS[question].right} {answer['facts']}".strip()
    parts = [f"{_QUESTIONS[question].wrong}{', so it FAILS' if answer['status'] == 'failed' else ''}."]
    parts += [_reason(reason) for reason in verdict["reasons"] if reason["question"] == question]
    waived = [reason for reason in verdict["waived"] if reason["question"] == question]
    parts += [f"{checker.name} waived this: {_reason(reason)}" for reason in waived]
    if question == "counted":  # the other questions' facts would only seem to contradict the reason
        parts.append(answer["facts"])
    return " ".join(parts)


def _advice(verdict: Verdict) -> str | None:
    if options := waivers(verdict["reasons"]):
        return f"Only if you yourself know of an innocent cause, waive this with: {options}"
    if verdict["result"] == "pass" and verdict["level"] == "self-reported" and not verdict["ranks"]:
        return "To trust them less, ask for a custodian (--trust-custodian) or a time stamp (--tsa-root)."
    if verdict["result"] == "intact" and verdict["subject"] is None:
        return "To judge a run's score, name it with `ledger verify --run NAME`."
    return None
