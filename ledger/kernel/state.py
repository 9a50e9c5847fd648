"""The state that results from applying a ledger's events. In a replay only `rules.apply` changes it, bar `genesis`.

    State        the whole ledger
    Case         one question at one cutoff, with its outcomes and lookups
    Split        the cases that a run covers together. Its name gives it a role: train, dev or held-out
    Group        cases that give each other's outcomes away. Revealing one case *gives away* the whole group
    Run          a named agent, with what it pinned
    RunOnSplit   that run's predictions on one split. If it declares itself *blind*, the rules hold it to that
    Analysis     what was registered as the study's question: a run, its rival, and a subset of the cases

An attribute that ends in `_at` is the number of an event, or None if there has been no such event. Event numbers are
the only order: a ledger's times are only what its writer claims. Days are ISO strings, which sort as the days do.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Any, Literal, NamedTuple, TypeVar

from ledger.kernel import events as ev
from ledger.kernel import formats, tags
from ledger.kernel.fields import AgentPins, FileRows, LookupStatus, Mode, Plan
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Figures, Metric, Scorers

Role = Literal["train", "dev", "held-out"]
CaseProgress = Literal["unresolved", "sealed", "revealed", "withdrawn", "voided"]
RunProgress = Literal["open", "closed", "abandoned"]
VoidTiming = Literal["early", "given away", "late"]
Where = Mapping[str, Sequence[str]]  # a subset of the cases: the values that each tag may have. Empty for all cases
D = TypeVar("D", bound=ev.Data)
DEFAULT_SET = "default"
NO_EVIDENCE = "none"  # the set of a run whose briefs are to have no documents


def role_of(split: str) -> Role:
    """Return a split's role. Only "train", "dev" and names like "train-2" are not held out: "training" is."""
    stem = split.partition("-")[0]
    if stem == "train":
        return "train"
    if stem == "dev":
        return "dev"
    return "held-out"


def group_name(spec: ev.Declared) -> str:
    """Return a case's group. By default, cases share one if they ask the same question about the same day."""
    if spec.group is not None:
        return spec.group
    return "q-" + sha256(f"{spec.resolves or ''}\n{spec.question}".encode()).hexdigest()[:16]


def known_day(spec: ev.Declared) -> str | None:
    """Return the day on which a case's outcome is scheduled to be known."""
    return spec.known_on or spec.resolves


def is_known_after(spec: ev.Declared, day: str) -> bool:
    known = known_day(spec)
    return known is not None and known > day


def is_nowcast(spec: ev.Declared) -> bool:
    """Whether a case had resolved by its cutoff, and only the report of its outcome was still to come."""
    return spec.known_on is not None and spec.resolves is not None and spec.resolves <= spec.cutoff


def is_scheduled_after(spec: ev.Declared, day: str | None) -> bool:
    """Whether a case is due after a day. One with no `resolves` never is.

    Its `known_on` has no say, or a long delay would excuse any outcome from being revealed.
    """
    return day is not None and spec.resolves is not None and spec.resolves > day


def is_late(time: str | None, cutoff: str) -> bool:
    """Whether a time is after the end of the cutoff day, in UTC."""
    return time is not None and time[:10] > cutoff


def is_final(status: LookupStatus) -> bool:
    """Whether a lookup succeeded, and so is not retried."""
    return status in ("ok", "empty")


class Outcome(NamedTuple):
    """One version of an outcome. A correction that withdraws it has the value None."""

    seq: int
    value: Any
    resolved_on: str | None


class RewardedBatch(NamedTuple):
    seq: int
    size: int
    mean_reward: float
    is_replayed: bool  # False if that needs a user's function, which was not supplied


class MemoryStep(NamedTuple):
    """How one prediction of a run with a memory left that memory."""

    start: str | None  # the case whose memory it began with, or None for an empty one
    changes: str | None  # the hash of a blob, unless it changed nothing


class RecordedResult(NamedTuple):
    """A recorded score, or a recorded batch of rewards."""

    run: str
    split: str | None  # None for rewards
    missing_scorer: str | None  # the user's function that is needed to recompute it, if that was not supplied


class DeclaredFile(NamedTuple):
    seq: int  # of its first case
    counts: FileRows
    splits: list[str]  # the splits of its new cases

    @property
    def rows_left_out(self) -> int:
        return sum(each["rows"] for each in self.counts["left_out"]) + self.counts["invalid"]

    @property
    def rows_left_out_by_outcome(self) -> int:
        by_filters = sum(each["rows"] for each in self.counts["left_out"] if each["by_outcome"])
        return by_filters + self.counts["invalid_outcomes"]


class LookupSettings(NamedTuple):
    """Everything that determines a lookup's results, apart from its kind, query and day."""

    source: str
    corpus: str | None
    k: int
    recency: str | None
    live: bool
    source_name: str | None


class SavedLookup(NamedTuple):
    """What the state keeps of an `evidence.fetched` event."""

    seq: int
    set: str
    kind: str  # "search", or the name of another kind of lookup
    query: str
    settings: LookupSettings
    reading: str | None  # the options with which the source was read, by its writer's word. No rule depends on them
    is_own: bool  # True if an agent asked for it, and False if `fetch` made it for briefs
    status: LookupStatus
    joined_ids: str  # the shown documents' ids, joined by NUL: a tuple of them costs several times the memory
    texts: str | None  # the hash of the blob with those documents' contents
    lacks_index_time: bool  # whether any of them has no time to check against the cutoff
    data: ev.Fetched | None  # kept only with `State.detail`

    @property
    def has_documents(self) -> bool:
        return self.joined_ids != ""

    @property
    def is_final(self) -> bool:
        return is_final(self.status)

    def answers(self, evidence: str | None, kind: str, query: str) -> bool:
        """Whether this is a lookup of that kind, for that query, in that evidence set."""
        return self.set == evidence and self.kind == kind and self.query == query


@dataclass(frozen=True, slots=True, eq=False)
class Analysis:
    """A registered analysis. `run` and `against` name first versions, and stand for the later ones too."""

    seq: int
    run: str
    against: str | None
    where: Where
    split: str | None  # a name or a pattern. None for every held-out split

    def matches(self, split: "Split") -> bool:
        if split.role != "held-out":
            return False
        return self.split in (None, split.name) or fnmatchcase(split.name, self.split or "")

    def is_about(self, run: "Run") -> bool:
        return self.run == run.versions[0].name


@dataclass(slots=True, eq=False)
class Split:
    name: str
    role: Role
    tag_names: set[str]  # the same object as `State.tag_names`
    cases: list["Case"] = field(default_factory=list)
    runs: dict[str, "RunOnSplit"] = field(default_factory=dict)  # by the run's name
    seen_kinds: set[Kind] = field(default_factory=set)
    first_run_at: int | None = None  # in any mode
    first_reveal_at: int | None = None
    changed_at: int | None = None  # the last reveal, correction or void, which make earlier scores stale
    primary: str | None = None
    analysis: Analysis | None = None  # the last that matches it, of those registered before its first reveal
    score_events: list[int] = field(default_factory=list)
    # The rules keep these two counts, so that they need not walk the split for each event.
    open_blind_count: int = 0  # the length of `open_blind_runs()`
    given_away_count: int = 0  # the length of `given_away()`

    def given_away(self) -> list["Case"]:
        """Return the unvoided cases whose group is given away. Any of them bars blind starts and predictions here."""
        return [case for case in self.cases if case.group.given_away_at is not None and not case.is_voided]

    def has_a_seal(self) -> bool:
        """Whether a reveal would open anything. The state must have the split's seals."""
        return any(case.is_still_sealed for case in self.cases)

    def selected(self, where: Where) -> list["Case"]:
        return [case for case in self.cases if case.is_in(where)] if where else self.cases

    def blind_runs(self) -> list["RunOnSplit"]:
        return [run for run in self.runs.values() if run.mode == "blind"]

    def open_blind_runs(self) -> list["RunOnSplit"]:
        return [run for run in self.blind_runs() if not run.is_closed]

    def without_outcome(self) -> list["Case"]:
        """Return the unvoided cases whose outcome was never revealed, or was withdrawn."""
        return [case for case in self.cases if case.outcome is None and not case.is_voided]

    def is_yet_to_come(self, due_by: str | None) -> bool:
        """Whether every case is pending, and no seal shows that its outcome is already known."""
        return all_pending(self.cases, due_by) and not any(case.was_sealed for case in self.cases)

    def kinds(self) -> list[Kind]:
        return sorted(self.seen_kinds, key=lambda kind: kind.name)


@dataclass(slots=True, eq=False)
class Group:
    """Cases that give each other's outcomes away, such as one question at several cutoffs."""

    name: str
    declared_at: int  # of its first case
    role: Role
    unvoided_counts: dict[str, int]  # its unvoided cases, by split; a split stays here even when that falls to 0
    revealed_at: int | None = None  # the first reveal of any of its cases
    custodians_revealed_at: int | None = None  # the first reveal of a case that a separate custodian declared
    given_away_at: int | None = None  # the first reveal, or the declaration of an inherited case if that is earlier


@dataclass(slots=True, eq=False)
class Case:
    id: str
    declared_at: int
    spec: ev.Declared
    kind: Kind
    split: Split
    group: Group
    cluster: str
    is_custodians: bool  # whether a separate custodian declared it
    voided_at: int | None = None
    voided_by: str | None = None  # an actor
    is_voided_without_custodian: bool = False  # there is a separate custodian, and another key voided it
    sealed_at: int | None = None
    commitment: str | None = None  # set from its seal until its reveal
    outcomes: tuple[Outcome, ...] = ()  # the reveal, then each correction
    outcome: Any = None  # the value of the last of those. None if it was never revealed, or was withdrawn
    lookups: tuple[SavedLookup, ...] = ()  # of every kind and evidence set, in event order

    def every_outcome(self) -> list[Any]:
        """Return every value that the outcome has had, oldest first."""
        return [outcome.value for outcome in self.outcomes if outcome.value is not None]

    @property
    def revealed_at(self) -> int | None:
        return self.outcomes[0].seq if self.outcomes else None

    @property
    def is_revealed(self) -> bool:
        return len(self.outcomes) > 0

    @property
    def was_sealed(self) -> bool:
        return self.sealed_at is not None

    @property
    def is_voided(self) -> bool:
        return self.voided_at is not None

    @property
    def is_voided_before_any_run(self) -> bool:
        """Whether it was voided before any run, in any mode, started on its split. If so, no agent ever saw it."""
        first_run_at = self.split.first_run_at
        return self.voided_at is not None and (first_run_at is None or self.voided_at < first_run_at)

    @property
    def was_revealed_unvoided(self) -> bool:
        return self.revealed_at is not None and (self.voided_at is None or self.revealed_at < self.voided_at)

    @property
    def void_timing(self) -> VoidTiming | None:
        """When the case was voided, or None if it was not.

        A void is "late" after the split's first run, or after the case's own reveal. Before those it is "early",
        unless the reveal of another case in its group had already "given away" the case.
        """
        if self.voided_at is None:
            return None
        if not self.is_voided_before_any_run or self.was_revealed_unvoided:
            return "late"
        # Anyone can declare a decoy into a group, so only the custodian's own cases can excuse the custodian's.
        excused_at = self.group.custodians_revealed_at if self.is_custodians else self.group.revealed_at
        if excused_at is not None and excused_at < self.voided_at:
            return "given away"
        return "early"

    @property
    def counts_as_voided_late(self) -> bool:
        """Whether the void is late, or is early but another key voided what a separate custodian had sealed."""
        timing = self.void_timing
        return timing == "late" or (timing == "early" and self.was_sealed and self.is_voided_without_custodian)

    @property
    def is_excused(self) -> bool:
        """Whether it is voided in a way that counts against no run."""
        return self.voided_at is not None and not self.counts_as_voided_late

    @property
    def is_still_sealed(self) -> bool:
        return self.was_sealed and not self.is_revealed

    @property
    def was_sealed_before_any_run(self) -> bool:
        first_run_at = self.split.first_run_at
        return self.sealed_at is not None and (first_run_at is None or self.sealed_at < first_run_at)

    @property
    def question_id(self) -> str | None:
        """The QUESTION part of a case id of the form QUESTION@CUTOFF, or None for any other id."""
        name, _, day = self.id.rpartition("@")
        return name if name and day == self.spec.cutoff else None

    @property
    def queries(self) -> tuple[str, ...]:
        return self.spec.queries or (self.spec.question,)

    @property
    def progress(self) -> CaseProgress:
        if self.is_voided:
            return "voided"
        if self.is_revealed:
            return "withdrawn" if self.outcome is None else "revealed"
        return "sealed" if self.was_sealed else "unresolved"

    def counted_outcome(self, before: int | None = None) -> Any:
        """Return the latest outcome, or None if the case is voided. With `before`, ignore that event and later ones."""
        if before is None:
            return None if self.is_voided else self.outcome
        if self.voided_at is not None and self.voided_at < before:
            return None
        earlier = [outcome for outcome in self.outcomes if outcome.seq < before]
        return earlier[-1].value if earlier else None

    def is_scheduled_after(self, day: str | None) -> bool:
        return is_scheduled_after(self.spec, day)

    def is_pending(self, due_by: str | None) -> bool:
        """Whether it is scheduled after `due_by`, and was never revealed. With no `due_by`, no case is pending."""
        return self.is_scheduled_after(due_by) and not self.is_revealed

    @property
    def latest_known_day(self) -> str:
        """The day that its latest outcome says it resolved, else the day that it was due, else its cutoff."""
        if self.outcomes and self.outcomes[-1].resolved_on is not None:
            return self.outcomes[-1].resolved_on
        return self.spec.resolves or self.spec.cutoff

    @property
    def reported_day(self) -> str:
        """The day from which anyone could learn from its outcome."""
        return max(self.latest_known_day, self.spec.known_on or "")

    def tag(self, name: str) -> str | None:
        """Return the value of a tag. If any case in the ledger declares that name, the built-in tag is not used."""
        if name not in self.split.tag_names:
            return tags.built_in(name, self.spec, self.group.name)
        return self.spec.tags.get(name) if self.spec.tags else None

    def own_tag(self, name: str) -> str | None:
        """Like `tag`, but by this case alone, so that no later declaration can move it out of a registered subset."""
        if self.spec.tags and name in self.spec.tags:
            return self.spec.tags[name]
        return tags.built_in(name, self.spec, self.group.name)

    def is_in(self, where: Where) -> bool:
        return all(self.own_tag(name) in values for name, values in where.items())

    def standing_lookup(self, evidence: str | None, kind: str, query: str) -> SavedLookup | None:
        """Return the lookup that counts for this kind and query in an evidence set, which may hold several tries."""
        return _standing(self.lookups, evidence, kind, query)

    def briefed(
        self, evidence: str | None, before: int | None = None, format: int = formats.NEWEST
    ) -> list[SavedLookup]:
        """Return the lookups in the brief of a run that starts now, or that started at `before` in that format."""
        candidates = [lookup for lookup in self.lookups if before is None or lookup.seq < before]
        if format >= formats.BRIEFS_ONLY_FETCHED:
            if evidence == NO_EVIDENCE:
                return []
            candidates = [lookup for lookup in candidates if not lookup.is_own]
        briefed = []
        for kind in sorted({lookup.kind for lookup in candidates}):
            for query in self.queries:
                if standing := _standing(candidates, evidence, kind, query):
                    briefed.append(standing)
        return briefed


def _standing(lookups: Iterable[SavedLookup], evidence: str | None, kind: str, query: str) -> SavedLookup | None:
    """Return the latest try, until one is final. After that, only a fetched lookup can displace an agent's own."""
    standing = None
    for lookup in lookups:
        if not lookup.answers(evidence, kind, query):
            continue
        if standing is None or not standing.is_final or (lookup.is_final and not lookup.is_own):
            standing = lookup
    return standing


def all_pending(cases: Iterable[Case], due_by: str | None) -> bool:
    """Whether some of these cases count, and every one that counts is still pending."""
    if due_by is None:
        return False
    counted = [case for case in cases if not case.is_excused]
    return len(counted) > 0 and all(case.is_pending(due_by) for case in counted)


@dataclass(slots=True, eq=False)
class Run:
    """A run's name, and what it pinned when it first started. It may cover several splits."""

    name: str
    agent: AgentPins
    evidence: str | None
    is_training: bool
    format: int  # the format in force when it first started
    stored: str | None = None  # the blob of its bundle or its prompt
    splits: dict[str, "RunOnSplit"] = field(default_factory=dict)  # by the split's name
    batches: list[RewardedBatch] = field(default_factory=list)
    served: dict[int, str] = field(default_factory=dict)  # in training, the case of each of its lookups, by event
    memory: dict[str, MemoryStep] = field(default_factory=dict)  # by case, on all its splits
    factors: Mapping[str, str] = field(default_factory=dict)
    versions: list["Run"] = field(default_factory=list)  # oldest first, with itself. All of them share this one list

    @property
    def version_of(self) -> str | None:
        """The name of its first version, unless it is that one."""
        return None if self.versions[0] is self else self.versions[0].name

    def held_out(self) -> list["RunOnSplit"]:
        return [part for part in self.splits.values() if part.split.role == "held-out"]

    @property
    def is_under_test(self) -> bool:
        """Whether it is on a held-out split, and was not abandoned there. Only one of a run's versions can be."""
        return any(not part.is_abandoned for part in self.held_out())


@dataclass(slots=True, eq=False)
class RunOnSplit:
    """One run on one split: the thing that is started, closed and scored."""

    name: str
    agent: AgentPins
    evidence: str | None
    split: Split
    mode: Mode
    started_at: int
    format: int  # the format in force when it started
    resumed_at: list[int] = field(default_factory=list)
    closed_at: int | None = None
    is_abandoned: bool = False
    nominated_at: int | None = None
    servers: set[str] = field(default_factory=set)  # the addresses of its models' servers, by its writer's word
    named_cases: int = 0  # how many of the split's cases an entry's bundle names, by its writer's word
    writers: set[str] = field(default_factory=set)  # the actors of its events, and of the runs whose replies it reuses
    reused: Counter[str] = field(default_factory=Counter)  # by other run, how many predictions rest on its replies
    names_a_model: bool = False  # whether any of its predictions names a model
    is_annotated: bool = False  # whether any prediction has more than a forecast, such as a rationale or a cost
    predictions: dict[str, Any] = field(default_factory=dict)  # by case
    predicted_at: dict[str, int] = field(default_factory=dict)  # by case
    failed_at: dict[str, int] = field(default_factory=dict)  # the latest failure, by case
    causes: dict[str, str] = field(default_factory=dict)  # the cause of the latest failure, by case
    other_attempts: list[int] = field(default_factory=list)  # every failure, and a training run's repeated predictions
    browsed_at: dict[str, int] = field(default_factory=dict)  # the latest failure for reading the live web, by case
    own_lookups: dict[str, list[SavedLookup]] = field(default_factory=dict)  # what its agent looked up, by case
    interpolated: dict[str, int] = field(default_factory=dict)  # by case, how many quantiles of its prediction were
    made_late: list[str] = field(default_factory=list)  # the cases whose prediction has a `made_at` after the cutoff
    citing_unseen: set[str] = field(default_factory=set)  # the cases on which it cites what it was not shown
    scored_at: dict[Kind, int] = field(default_factory=dict)  # the latest recorded score
    replayed: dict[Kind, Figures] = field(default_factory=dict)  # that score, as the replay recomputed it

    def __str__(self) -> str:
        return f'run "{self.name}" on split "{self.split.name}"'

    @property
    def is_closed(self) -> bool:
        return self.closed_at is not None

    @property
    def is_primary(self) -> bool:
        """Whether it is the primary run now. A nominated run that is abandoned can be replaced by another."""
        return self.split.primary == self.name

    @property
    def is_ranked(self) -> bool:
        """Whether `ledger score` scores it, and it has a place on leaderboards."""
        return self.is_closed and not self.is_abandoned and self.mode != "training"

    @property
    def progress(self) -> RunProgress:
        if self.is_abandoned:
            return "abandoned"
        return "closed" if self.is_closed else "open"

    @property
    def failed_count(self) -> int:
        """How many cases have a failure that no prediction has followed."""
        return len(self.failed_at.keys() - self.predictions.keys())

    def has_current_score(self, kind: Kind) -> bool:
        """Whether a score was recorded since the last reveal, correction or void in the split."""
        if kind not in self.scored_at:
            return False
        return self.split.changed_at is None or self.scored_at[kind] > self.split.changed_at

    def has_current_scores(self) -> bool:
        return all(self.has_current_score(kind) for kind in self.split.kinds())

    def unanswered(self) -> list[Case]:
        """Return the unvoided cases that have no prediction."""
        if len(self.predictions) == len(self.split.cases):
            return []
        return [case for case in self.split.cases if case.id not in self.predictions and not case.is_voided]

    def briefed(self, case: Case) -> list[SavedLookup]:
        """Return the lookups in the case's brief. A run that was imported with no evidence set has none."""
        return case.briefed(self.evidence, self.started_at, self.format)

    def lookups_shown(self, case: Case) -> list[SavedLookup]:
        """Return the lookups in the case's brief, and then those that the run's agent made."""
        # Imported predictions may name no evidence set. Exported briefs, their usual basis, have the default one.
        briefed = case.briefed(self.evidence or DEFAULT_SET, self.started_at, self.format)
        return briefed + self.own_lookups.get(case.id, [])

    def not_shown(self, case: Case, cites: Sequence[str]) -> list[str]:
        """Return the cited document ids that were neither in the case's brief nor in the run's own lookups."""
        shown: set[str] = set()
        for lookup in self.lookups_shown(case):
            if lookup.has_documents:
                shown.update(lookup.joined_ids.split("\0"))
        return [name for name in cites if name not in shown]


@dataclass(slots=True, eq=False)
class State:
    """The whole ledger. Apart from the events, the rules' only inputs are `blob` and `scorers`."""

    blob: Callable[[str], bytes]  # a blob's checked bytes, by its hash
    scorers: Scorers = field(default_factory=dict)
    detail: bool = False  # keep each event whole in `history`, at several times the memory

    has_begun: bool = False  # False until event 0, which sets the next four fields
    created: ev.Created = field(init=False)
    format: int = field(init=False)  # the format in force now
    separate_custodian: str | None = None  # the custodian's actor, or None if the custodian is the creator
    genesis: bytes = b""  # the hash of event 0, which the reader of the log supplies

    actor: str = ""  # the writer of the event that is being applied

    upgrades: dict[int, int] = field(default_factory=dict)  # the new format, by event number
    rights: dict[str, frozenset[ev.Writers]] = field(default_factory=dict)  # the current rights, by actor
    keys: dict[str, str] = field(default_factory=dict)  # every key that has ever had rights, by actor
    granted: set[str] = field(default_factory=set)  # the keys whose grants are in force
    predictors: set[str] = field(default_factory=set)  # the actors that predicted, took a reward or named a primary run
    # The actors that wrote the plan, an analysis, a case, a void, an outcome or evidence.
    suppliers: set[str] = field(default_factory=set)
    cases: dict[str, Case] = field(default_factory=dict)
    files: list[DeclaredFile] = field(default_factory=list)
    tag_names: set[str] = field(default_factory=set)  # the tags that any case declares
    groups: dict[str, Group] = field(default_factory=dict)
    splits: dict[str, Split] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    analyses: list[Analysis] = field(default_factory=list)  # every one, in order, also if it was replaced
    study_files: list[ev.Applied] = field(default_factory=list)
    anchors: dict[int, ev.Anchored] = field(default_factory=dict)  # by event number
    overrides: dict[int, ev.Overridden] = field(default_factory=dict)  # by event number
    results: list[RecordedResult] = field(default_factory=list)
    history: list[ev.Event] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return self.created.plan

    def format_at(self, seq: int) -> int:
        """Return the format that was in force at an event."""
        return max([self.created.format, *(format for at, format in self.upgrades.items() if at < seq)])

    def metric(self, kind: Kind, name: str | None = None) -> Metric:
        """Return the plan's metric for a kind of case, or the built-in one that is named."""
        return kind.metric(self.plan, self.scorers, name)

    def run_on(self, run: str, split: str) -> RunOnSplit | None:
        return self.runs[run].splits.get(split) if run in self.runs else None

    def standing_analyses(self) -> list[Analysis]:
        """Return the last analysis that was registered for each run, in the order of registration."""
        last = {analysis.run: analysis for analysis in self.analyses}
        return sorted(last.values(), key=lambda analysis: analysis.seq)

    def runs_on_splits(self) -> list[RunOnSplit]:
        return [on_split for run in self.runs.values() for on_split in run.splits.values()]

    def held_out(self) -> list[Split]:
        return [split for split in self.splits.values() if split.role == "held-out"]

    def train_and_dev(self) -> list[Split]:
        return [split for split in self.splits.values() if split.role != "held-out"]

    def training_cases(self) -> list[Case]:
        return [case for split in self.splits.values() if split.role == "train" for case in split.cases]

    def lookup_events(self) -> list[int]:
        return [lookup.seq for case in self.cases.values() for lookup in case.lookups]

    def void_events(self) -> list[int]:
        """Return the number of each voided case's first void event."""
        return [case.voided_at for case in self.cases.values() if case.voided_at is not None]

    def kept(self, model: type[D]) -> Iterator[tuple[int, D]]:
        """Yield the number and data of each event of one type. The state must have `detail`."""
        for event in self.history:
            if type(event["data"]) is model:
                yield event["seq"], event["data"]
