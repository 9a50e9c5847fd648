"""Checks on what an agent could know beyond its briefs: from its own code, its model, or the files in its bundle."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from ledger.checks.registry import CheckScope, Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.bundles import decode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified
from ledger.kernel.fields import ENTRY_KIND, AgentPins
from ledger.kernel.state import Case, Run
from ledger.kernel.text import count, listed, readable, some
from ledger.scoring import baselines
from ledger.verdict import hindsight

# These kinds of agent are given only their briefs or the ledger, by the run's own account. Others can read anything.
_CONFINED_AGENTS = ("openai", ENTRY_KIND, baselines.UNIFORM, baselines.BASE_RATE, baselines.MEAN)
_SANDBOXED_AGENTS = ("python", "command")  # if they have a bundle
_HOW_UNCONFINED = {
    "python": "ran the operator's own code",
    "command": "ran the operator's own program",
    "imported": "imported its predictions",
    baselines.COLUMN: "took its predictions from a column that the operator supplied",
}


@check("outside-information", severity="note", scope=CheckScope.RECORD, order=90)
def outside_information(selection: Selection) -> Iterator[Observation]:
    """A run could know more than its briefs: it used a column, imported predictions, unconfined code or a mount."""
    for run in _evaluated_runs(selection):
        agent = run.agent
        if agent.mounts:
            how = f"could read {some(mount.path for mount in agent.mounts)}, which the ledger does not store"
        elif agent.kind in _CONFINED_AGENTS or (agent.bundle is not None and agent.kind in _SANDBOXED_AGENTS):
            continue
        else:
            how = _HOW_UNCONFINED.get(agent.kind, "has an agent of an unknown kind")
        message = f'run "{run.name}" {how}, so it could know more than its briefs'
        yield Observation(message, _first_start(run), run=run.name)


@check(
    "allowed-field",
    severity="warning",
    scope=CheckScope.RECORD,
    order=90,
    clause="the gateway passed fields that it does not know",
)
def allowed_fields(selection: Selection) -> Iterator[Observation]:
    """A run's gateway passed fields that it does not know. Check that none lets the model browse."""
    for run in _evaluated_runs(selection):
        if fields := run.agent.allowed_fields:
            message = (
                f'run "{run.name}" could send its model fields that the gateway does not know: {listed(fields, 20)}'
            )
            yield Observation(message, _first_start(run), run=run.name)


@check(
    "knowledge-cutoff",
    severity="warning",
    scope=CheckScope.RECORD,
    order=90,
    clause="the model may have been trained on the outcomes",
)
def knowledge_cutoffs(selection: Selection) -> Iterator[Observation]:
    """A model's knowledge cutoff is missing, or is not before a case's event."""
    seen_to_call_a_model = {each.run.name for each in selection.context.reproductions if each.model_replies > 0}
    for run in _evaluated_runs(selection):
        known_until = run.agent.knowledge_cutoff
        started_at = _first_start(run)
        if known_until is not None:
            places = [(case, started_at) for case in _cases_resolved_by(run, known_until)]
            yield from about(places, f'an event that the model of "{run.name}" may know ({known_until})', run.name)
        elif run.name in seen_to_call_a_model or _declares_a_model(run):
            message = f'run "{run.name}" does not give its model\'s knowledge cutoff'
            yield Observation(message, started_at, run=run.name)


def _cases_resolved_by(run: Run, day: str) -> Iterator[Case]:
    for on_split in run.splits.values():
        for case in on_split.split.cases:
            was_due = case.spec.resolves is not None and case.spec.resolves <= day
            if not case.is_voided and (was_due or case.latest_known_day <= day):
                yield case


def _declares_a_model(run: Run) -> bool:
    """Return whether the record says that the run has a model. `outside-information` covers the other agents."""
    if run.agent.bundle is None:
        return run.agent.kind == "openai"
    return any(on_split.names_a_model for on_split in run.splits.values())


@check(
    "unseen-citation",
    severity="warning",
    scope=CheckScope.RECORD,
    order=90,
    clause="a document that was never shown is cited for {cases}",
)
def unseen_citations(selection: Selection) -> Iterator[Observation]:
    """A prediction cites a document that its run was not shown."""
    for run in _evaluated_runs(selection):
        places = []
        for on_split in run.splits.values():
            if on_split.citing_unseen:
                cases = [case for case in on_split.split.cases if case.id in on_split.citing_unseen]
                places += [(case, on_split.predicted_at[case.id]) for case in cases]
        yield from about(places, f'a citation by "{run.name}" of a document that it was not shown', run.name)


def _evaluated_runs(selection: Selection) -> list[Run]:
    runs = [selection.state.runs[name] for name in selection.run_names]
    return [run for run in runs if not run.is_training]


def _first_start(run: Run) -> int:
    return min(on_split.started_at for on_split in run.splits.values())


@check(Code.MODEL_BROWSED, severity="warning", order=190, clause="the model was seen to read the live web")
def browsing_models(selection: Selection) -> Iterator[Observation]:
    return map(Observation.of, hindsight.browsing_models(selection.state, selection.runs))


# Bundles


_MANY_NAMES = 5
_FEWEST_NAMES = 3  # for a split that has no more
_MANY_SHORT_NAMES = 10
_SHORT_NAME = 4  # characters. A name such as "17" or "x1" is in much code by chance
_MAX_WORDS = 32  # of a question, to look for
_WORD = re.compile(r"[^\W_]+")

Words = tuple[str, ...]


@check("sandbox-unchecked", severity="note", order=130)
def unchecked_sandboxes(selection: Selection) -> Iterator[Observation]:
    """That a run was sandboxed is the operator's word, until `verify --reproduce` proves it."""
    if selection.context.is_reproduced:  # the claim's reason then says what still rests on the operator's word
        return
    if names := [name for name in selection.run_names if selection.state.runs[name].agent.bundle is not None]:
        message = f"that these runs were sandboxed is the operator's word, until you reproduce them: {some(names)}"
        yield Observation(message)


@check(
    "bundle-names-cases",
    severity="warning",
    order=200,
    is_a_leak=True,
    clause="the agent's files name {cases} and may hold answers",
)
def bundles_naming_cases(selection: Selection) -> Iterator[Observation]:
    """A bundle, prompt, command or config names many held-out cases, or a bundle cannot be read.

    A model's stored prompt counts as its bundle. Of any other agent, the ledger has only a config or a command.
    """
    for name in selection.run_names:
        stored = selection.state.runs[name].stored
        runs = [run for run in selection.runs if run.name == name and run.split.role == "held-out"]
        if not runs or (stored is None and not runs[0].agent.config and runs[0].agent.kind != "command"):
            continue
        started_at = runs[0].started_at
        cases = [case for run in runs for case in run.split.cases]
        try:
            named = cases_named(runs[0].agent, b"" if stored is None else selection.state.blob(stored), cases)
        except ValueError:
            yield Observation(f'run "{name}" has a bundle that cannot be read, and may hold answers', started_at)
            continue
        except Unverified:  # a published copy withholds the entry, so this rests on what its referee found
            if named_then := sum(run.named_cases for run in runs):
                message = f'the withheld files of run "{name}" name {count(named_then, "case")}, and may hold answers'
                yield Observation(message, started_at)
            continue
        problem = f'an id or a question in the files or the config of run "{name}", which may hold its answer too'
        yield from about([(case, started_at) for case in named], problem)


def cases_named(agent: AgentPins, stored: bytes, cases: Sequence[Case]) -> list[Case]:
    """Return the cases whose id or question is in what the agent was given, if they are too many for chance.

    This finds a file of answers that was left in plain sight. Whoever means to can hide one.
    Raise ValueError for a bundle that cannot be read.
    """
    ids = {case: _first_words(case.id) for case in cases}
    questions = {case: _first_words(case.spec.question) for case in cases}
    found = _occurring({*ids.values(), *questions.values()}, chain([agent.name], texts_of(agent, stored)))
    suspect = _if_many(set(ids.values()), found) | _if_many(set(questions.values()), found)
    return [case for case in cases if ids[case] in suspect or questions[case] in suspect]


def texts_of(agent: AgentPins, stored: bytes) -> Iterator[str]:
    """Yield the agent's config, and its prompt or its files, as strings."""
    yield json.dumps(agent.config, ensure_ascii=False)
    if agent.bundle is None:
        yield readable(stored)
        return
    bundle = decode_bundle(stored)
    yield bundle.entry.model_dump_json()
    yield json.dumps(bundle.config, ensure_ascii=False)
    for file in bundle.files:
        yield f"{file.path} {readable(file.content)}"


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text.casefold()))


@lru_cache(maxsize=1 << 16)  # every run of a leaderboard asks about the same cases
def _first_words(name: str) -> Words:
    return _words(name)[:_MAX_WORDS]


def _if_many(names: set[Words], occurring: set[Words]) -> set[Words]:
    """Return the names that occur, or none if they are few. A question that many cases ask counts once."""
    short = {name for name in names if len("".join(name)) <= _SHORT_NAME}
    found = names & occurring
    if len(found & short) < max(_MANY_SHORT_NAMES, len(short) / 2):
        found -= short
    enough = max(_FEWEST_NAMES, min(_MANY_NAMES, len(names)))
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
