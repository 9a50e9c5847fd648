"""Printing the result of `show`: a case with its history, or one run's work on it."""

import shutil
from textwrap import wrap
from typing import TYPE_CHECKING, Any

from ledger.kernel.text import count, visible
from ledger.views.labels import dollars
from ledger_cli.output import cell, line, records, say, table
from ledger_cli.render import document_heading, gist

if TYPE_CHECKING:
    from ledger.views.show import ShownAnswer, ShownAttempt, ShownCase, ShownLookup

_MAX_WIDTH = 100  # characters
_LONGEST_PROSE = 20_000  # characters in one paragraph
_INDENT = "    "


def _exact(value: Any) -> Any:
    """Return a float as a string, since a table would round it to six decimals."""
    return repr(value) if isinstance(value, float) else value


def case(found: "ShownCase") -> None:
    fields = [(name, value) for name, value in found.items() if name not in ("events", "predictions", "answer")]
    table(["field", "value"], [(name, _exact(value)) for name, value in fields if value not in (None, (), [])])
    if found["answer"] is None:
        _history(found)
    else:
        _answer(found["answer"])


def _history(found: "ShownCase") -> None:
    if found["predictions"]:
        line()
        records([{**each, "prediction": _exact(each["prediction"])} for each in found["predictions"]])
    line()
    rows = []
    for event in found["events"]:
        data = {name: value for name, value in event["data"].items() if name != "case"}
        rows.append([event["seq"], event["time"], event["type"], gist(data)])
    table(["seq", "time", "type", "details"], rows)
    if any("transcript" in event["data"] for event in found["events"]):
        say("To read a run's conversation, add --run NAME.")


def _block(heading: str, text: str) -> None:
    """Print a heading and its text. The text is indented, so that none of its lines can pass for a heading."""
    line(f"\n{cell(heading)}")
    width = max(40, min(_MAX_WIDTH, shutil.get_terminal_size((_MAX_WIDTH, 24)).columns))
    paragraphs = visible(text.strip("\n").replace("\r\n", "\n")).split("\n")
    lines = [each for paragraph in paragraphs for each in _wrapped(paragraph, width - len(_INDENT))]
    print("\n".join(each and _INDENT + each for each in lines))


def _wrapped(paragraph: str, width: int) -> list[str]:
    if len(paragraph) <= width and "\t" not in paragraph:
        return [paragraph.rstrip(" ")]
    if len(paragraph) > _LONGEST_PROSE:  # `wrap` would take minutes
        return [paragraph[start : start + width] for start in range(0, len(paragraph), width)]
    # A long URL is not wrapped, so that it can be clicked.
    return wrap(paragraph, width, break_long_words=" " not in paragraph, break_on_hyphens=False) or [""]


def _answer(answer: "ShownAnswer") -> None:
    line(f'\nRun "{cell(answer["run"])}" is {answer["mode"]} and {answer["state"]}.')
    if answer["mode"] == "training":
        line("Its rewards are in the table `rewards`, which `ledger sql` and `ledger export` read.")
    elif not answer["attempts"]:
        line("It has no prediction and no failure for this case.")
    for number, attempt in enumerate(answer["attempts"], start=1):
        line(f"\n== Attempt {number} of {len(answer['attempts'])}, at event {attempt['seq']} ==")
        _attempt(attempt)
    for lookup in answer["searches"]:
        _lookup(lookup)


def _attempt(attempt: "ShownAttempt") -> None:
    facts: dict[str, Any] = {
        "failed": attempt["cause"],
        "prediction": _exact(attempt["prediction"]),
        "confidence": _exact(attempt["confidence"]),
        "cites": ", ".join(attempt["cites"]),
        "cited, but never shown": ", ".join(attempt["unseen"]),
        "model": attempt["model"],
    }
    if usage := attempt["usage"]:
        facts["tokens"] = f"{usage['input']:,} in, {usage['output']:,} out"
        facts["cost"] = dollars(usage["cost"]) if "cost" in usage else "unknown"
    if attempt["transcript"]:
        facts["transcript"] = f"ledger blob {attempt['transcript']:.12}"
    if memory := attempt.get("memory"):
        facts["its memory"] = "empty" if memory["start"] is None else f'as "{memory["start"]}" left it'
        facts["changes to that"] = "none" if memory["changes"] is None else f"ledger blob {memory['changes']:.12}"
    for name, value in facts.items():
        if value not in (None, ""):
            line(f"{name}: {cell(value)}")
    if attempt["message"]:
        _block("The failure's message:", attempt["message"])
    if attempt["rationale"]:
        _block("Rationale:", attempt["rationale"])
    for message in attempt["conversation"]:
        if message["role"] is None:
            line(f"\n({message['text']})")
        else:
            _block(f"[{message['role']}]", message["text"])


def _lookup(lookup: "ShownLookup") -> None:
    whose = "Its own" if lookup["asked_by_agent"] else "Its brief's"
    from ledger.kernel.fields import SEARCH_KIND, lookup_noun  # pydantic is slow to load

    noun = lookup_noun(lookup.get("lookup", SEARCH_KIND))
    source = f" in {cell(lookup['source_name'])}" if "source_name" in lookup else ""
    line(f'\n== {whose} {cell(noun)} for "{cell(lookup["query"])}"{source}, at event {lookup["seq"]} ==')
    line(f"{lookup['status']}: {count(len(lookup['documents']), 'document')}")
    if lookup["problem"]:
        line(cell(lookup["problem"]))
    for document in lookup["documents"]:
        _block(document_heading(document), document["text"])
