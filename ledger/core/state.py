"""What the events so far amount to. Only `rules.apply` changes it.

Numbers such as `voided` and `closed` are the `seq` of the event concerned. None of those can be event 0,
so 0 stands for "not yet".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal, NamedTuple, TypeVar

from ledger.core import events as ev
from ledger.errors import Finding

Role = Literal["train", "dev", "held-out"]
Scorer = Callable[[Any, Any], float]
D = TypeVar("D", bound=ev.Data)
DEFAULT_SET = "default"


def role_of(split: str) -> Role:
    stem = split.partition("-")[0]
    return "train" if stem == "train" else "dev" if stem == "dev" else "held-out"


def default_group(question: str, resolves: str | None) -> str:
    return "q-" + sha256(f"{resolves or ''}\n{question}".encode()).hexdigest()[:16]


class Outcome(NamedTuple):
    """One version of an outcome. A correction that withdraws it has the value None."""

    seq: int
    value: Any
    resolved_on: str | None


class Search(NamedTuple):
    """A saved search. `ids` is one string because a tuple of them costs several times the memory."""

    seq: int
    set: str
    query: str
    status: ev.Status
    ids: str
    timeless: bool
    data: ev.Fetched | None

    @property
    def settled(self) -> bool:
        return self.status in ("ok", "empty")


@dataclass(slots=True, eq=False)
class Split:
    name: str
    role: Role
    cases: list["Case"] = field(default_factory=list)
    stints: dict[str, "Stint"] = field(default_factory=dict)
    seen_kinds: set[ev.Kind] = field(default_factory=set)
    first_run: int = 0
    first_reveal: int = 0
    changed: int = 0  # the last reveal, correction or void, which make earlier scores stale
    open_blind: int = 0
    exposed: int = 0  # how many unvoided cases are in a revealed group
    primary: str | None = None
    scores: list[int] = field(default_factory=list)

    def given_away(self) -> list["Case"]:
        return [case for case in self.cases if case.group.revealed and not case.voided]

    def kinds(self) -> list[ev.Kind]:
        return sorted(self.seen_kinds)


@dataclass(slots=True, eq=False)
class Group:
    name: str
    seq: int  # of its first case
    role: Role
    unvoided: dict[Split, int]
    revealed: int = 0


@dataclass(slots=True, eq=False)
class Case:
    id: str
    seq: int
    spec: ev.Declared
    split: Split
    group: Group
    voided: int = 0
    sealed: int = 0
    commitment: str | None = None
    outcomes: tuple[Outcome, ...] = ()
    searches: tuple[Search, ...] = ()

    @property
    def outcome(self) -> Any:
        return self.outcomes[-1].value if self.outcomes else None

    @property
    def revealed(self) -> int:
        return self.outcomes[0].seq if self.outcomes else 0

    @property
    def cluster(self) -> str:
        return self.spec.cluster or self.group.name

    @property
    def queries(self) -> tuple[str, ...]:
        return self.spec.queries or (self.spec.question,)

    @property
    def progress(self) -> str:
        if self.voided or self.outcomes:
            return "voided" if self.voided else "withdrawn" if self.outcome is None else "revealed"
        return "sealed" if self.sealed else "unresolved"

    @property
    def voided_late(self) -> bool:
        return 0 < self.split.first_run < self.voided

    def pending(self, due_by: str | None) -> bool:
        """Whether the case is scheduled after `due_by` and has never had an outcome."""
        return not self.outcomes and self.scheduled_after(due_by)

    def scheduled_after(self, day: str | None) -> bool:
        return bool(day and self.spec.resolves and self.spec.resolves > day)

    def tag(self, name: str) -> str | None:
        return self.spec.tags.get(name) if self.spec.tags else None

    def search(self, evidence: str | None, query: str, before: int | None = None) -> Search | None:
        """The latest saved search for a query, as it stood before an event."""
        for search in reversed(self.searches):
            if search.set == evidence and search.query == query and (before is None or search.seq < before):
                return search
        return None

    def briefed(self, evidence: str | None, before: int | None = None) -> list[Search]:
        """The searches that make up a brief: those for the case's own queries."""
        return [found for query in self.queries if (found := self.search(evidence, query, before))]


@dataclass(slots=True, eq=False)
class Run:
    name: str
    agent: ev.Agent
    evidence: str | None
    training: bool
    stints: dict[str, "Stint"] = field(default_factory=dict)
    curve: list[tuple[int, int, float]] = field(default_factory=list)  # seq, size, mean reward


@dataclass(slots=True, eq=False)
class Stint:
    """One run on one split."""

    run: Run
    split: Split
    mode: ev.Mode
    started: int
    closed: int = 0
    abandoned: bool = False
    nominated: int = 0
    answers: dict[str, tuple[int, Any]] = field(default_factory=dict)  # seq and prediction, by case
    failures: dict[str, int] = field(default_factory=dict)
    searches: dict[str, list[Search]] = field(default_factory=dict)  # the agent's own
    unseen: list[str] = field(default_factory=list)  # cases whose prediction cites what was not shown
    scores: dict[ev.Kind, int] = field(default_factory=dict)
    replays: dict[ev.Kind, dict[str, Any]] = field(default_factory=dict)  # the figures behind those scores

    def __str__(self) -> str:
        return f'run "{self.run.name}" on split "{self.split.name}"'

    @property
    def ranked(self) -> bool:
        """Whether it has a score and a place on leaderboards."""
        return bool(self.closed) and not self.abandoned and self.mode != "training"

    @property
    def progress(self) -> str:
        return "abandoned" if self.abandoned else "closed" if self.closed else "open"

    def current(self, kind: ev.Kind) -> bool:
        return self.scores.get(kind, 0) > self.split.changed

    @property
    def failed(self) -> int:
        """How many cases have a failure that no prediction has followed."""
        return len(self.failures.keys() - self.answers.keys())

    def unanswered(self) -> list[Case]:
        if len(self.answers) == len(self.split.cases):
            return []
        return [case for case in self.split.cases if case.id not in self.answers and not case.voided]

    def seen(self, case: Case) -> list[Search]:
        return case.briefed(self.run.evidence or DEFAULT_SET, self.started) + self.searches.get(case.id, [])

    def not_shown(self, case: Case, cites: tuple[str, ...] | list[str]) -> list[str]:
        shown = {name for search in self.seen(case) if search.ids for name in search.ids.split("\0")}
        return [name for name in cites if name not in shown]


@dataclass(slots=True, eq=False)
class State:
    """`blob` and `scorers` are all that the rules get from outside.

    With `detail`, each event is also kept whole in `history`, at several times the memory.
    With `lean`, not even a case's context is kept, which no rule or score reads.
    """

    blob: Callable[[str], bytes]
    scorers: dict[tuple[str, str], Scorer] = field(default_factory=dict)  # by source hash and name
    detail: bool = False
    lean: bool = False
    created: ev.Created = field(init=False)
    genesis: bytes = b""  # the hash of event 0, which the log supplies
    allowed: dict[str, frozenset[type]] = field(default_factory=dict)  # event models, by actor
    keys: dict[str, str] = field(default_factory=dict)  # every key ever named, by actor
    granted: set[str] = field(default_factory=set)
    cases: dict[str, Case] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    splits: dict[str, Split] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    predictors: set[str] = field(default_factory=set)
    anchors: list[tuple[int, ev.Anchored]] = field(default_factory=list)
    overrides: list[tuple[int, ev.Overridden]] = field(default_factory=list)
    replayed: int = 0  # scores and reward batches that were recomputed
    unreplayed: set[str] = field(default_factory=set)  # the functions that would recompute the others
    history: list[ev.Event] = field(default_factory=list)
    broken: list[Finding] = field(default_factory=list)

    @property
    def plan(self) -> ev.Plan:
        return self.created.plan

    def scorer(self, code: ev.Code | None) -> Scorer | None:
        return self.scorers.get((code.sha256, code.name)) if code else None

    def stint(self, run: str, split: str) -> Stint | None:
        found = self.runs.get(run)
        return found.stints.get(split) if found else None

    def stints(self) -> list[Stint]:
        return [stint for run in self.runs.values() for stint in run.stints.values()]

    def held_out(self) -> list[Split]:
        return [split for split in self.splits.values() if split.role == "held-out"]

    def kept(self, model: type[D]) -> Iterator[tuple[int, D]]:
        """The events of one type, from a state with `detail`."""
        return ((event["seq"], event["data"]) for event in self.history if type(event["data"]) is model)
