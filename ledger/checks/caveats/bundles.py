"""Caveats about sandboxed runs: what their bundles hold, and that the sandbox is the operator's word."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection
from ledger.kernel.bundles import decode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.fields import AgentPins
from ledger.kernel.state import Case, State
from ledger.kernel.text import readable, some

MANY_NAMES = 5
_FEWEST = 3  # names, where a split has no more
_MANY_SHORT_NAMES = 10
_SHORT = 4  # characters. A name such as "17" or "x1" is in much code by chance
_LONGEST = 32  # words of a question that are looked for
_WORD = re.compile(r"[^\W_]+")

Words = tuple[str, ...]


def suspect_bundles(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """A model's stored prompt counts as its bundle."""
    for name in shown.run_names:
        stored = state.runs[name].stored
        runs = [run for run in shown.runs if run.name == name and run.split.role == "held-out"]
        if stored is None or not runs:
            continue
        started_at = runs[0].started_at
        try:
            named = cases_named(runs[0].agent, state.blob(stored), [case for run in runs for case in run.split.cases])
        except ValueError:
            message = f'run "{name}" has a bundle that cannot be read, so it could know more than its briefs'
            yield Finding(Code.OUTSIDE_INFORMATION, message, started_at)
            continue
        what = f'an id or a question in the files or the config of run "{name}", which may hold its answer too'
        yield from about(Code.BUNDLE_NAMES_CASES, [(case, started_at) for case in named], what)


def unreproduced(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    if names := [name for name in shown.run_names if state.runs[name].agent.bundle is not None]:
        message = f"that these runs were sandboxed is the operator's word, until you reproduce them: {some(names)}"
        yield Finding(Code.SANDBOX_UNCHECKED, message)


def cases_named(agent: AgentPins, stored: bytes, cases: Sequence[Case]) -> list[Case]:
    """Those whose id or question is in what the agent was given, if they are too many for chance.

    This finds a file of answers that was left in plain sight. Whoever means to can hide one.
    It raises ValueError for a bundle that cannot be read.
    """
    ids = {case: _words(case.id)[:_LONGEST] for case in cases}
    questions = {case: _words(case.spec.question)[:_LONGEST] for case in cases}
    found = _occurring({*ids.values(), *questions.values()}, texts_of(agent, stored))
    telling = _if_many(set(ids.values()), found) | _if_many(set(questions.values()), found)
    return [case for case in cases if ids[case] in telling or questions[case] in telling]


def texts_of(agent: AgentPins, stored: bytes) -> Iterator[str]:
    """Its config, and its prompt or its files."""
    yield json.dumps(agent.config, ensure_ascii=False)
    if agent.bundle is None:
        yield readable(stored)
        return
    bundle = decode_bundle(stored)
    yield bundle.entry.model_dump_json()
    for file in bundle.files:
        yield f"{file.path} {readable(file.content)}"


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text.casefold()))


def _if_many(names: set[Words], occurring: set[Words]) -> set[Words]:
    """The names that occur, or none if they are few. A question that many cases ask counts once."""
    short = {name for name in names if len("".join(name)) <= _SHORT}
    found = names & occurring
    if len(found & short) < max(_MANY_SHORT_NAMES, len(short) / 2):
        found -= short
    enough = max(_FEWEST, min(MANY_NAMES, len(names)))
    return found if len(found) >= enough else set()


def _occurring(names: set[Words], texts: Iterable[str]) -> set[Words]:
    lengths = defaultdict(set)  # of the names that begin with each word
    for name in names - {()}:
        lengths[name[0]].add(len(name))
    found = set()
    for words in map(_words, texts):
        for at, word in enumerate(words):
            for length in lengths.get(word, ()):
                if words[at : at + length] in names:
                    found.add(words[at : at + length])
    return found
