"""`Ledger`: one method for each command. It joins the workflow to files, sources, agents and reports.

Modules are imported where they are used, so that a quick command does not wait for a slow one's libraries.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TextIO

from ledger.core import events as ev
from ledger.core.state import DEFAULT_SET
from ledger.errors import InputError, Unverified, at_least
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.log import keys
from ledger.log.store import Store
from ledger.sources.options import Search
from ledger.workflow import anchors, code, runs, studies, verifier, views
from ledger.workflow import outcomes as _outcomes
from ledger.workflow.briefs import Brief
from ledger.workflow.code import Spec
from ledger.workflow.output import output_file
from ledger.workflow.policy import Policy, iso_day
from ledger.workflow.replay import Replay
from ledger.workflow.result import Result
from ledger.workflow.session import Session
from ledger.workflow.site import Progress, Site, building
from ledger.workflow.verifier import Verification

if TYPE_CHECKING:
    from ledger.workflow.sources import Searching
    from ledger.workflow.training import Training

StrPath = str | os.PathLike[str]
_PLAIN = Reading()
_NO_DEMANDS = Policy()


class Ledger:
    """One study in one SQLite file. Nothing is held open between calls, and threads may share it.

    Arguments are named after the options of the commands, which docs/commands.md describes. Where a
    method takes a file, it also takes a list of dicts or a pandas data frame. Every failure is a
    `LedgerError`, and a refused call writes nothing.
    """

    def __init__(self, site: Site) -> None:
        """Use `Ledger.init` or `Ledger.open`."""
        if not isinstance(site, Site):
            raise InputError("use Ledger.open(path) for a ledger that exists, or Ledger.init(path) for a new one.")
        self._site = site
        self.created = False
        """Whether the call that returned this object made the file."""

    def __repr__(self) -> str:
        return f"Ledger.open({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._site.path

    @classmethod
    def init(
        cls,
        path: StrPath = "ledger.db",
        *,
        metric: Literal["brier", "log"] = "brier",
        missing: Literal["uniform", "worst"] = "uniform",
        average_over: str | None = None,
        custodian: str | None = None,
        custom_metric: Spec | None = None,
        worst: float | None = None,
        key: StrPath | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fix the plan and make the file. If the same ledger is there already, open it."""
        if (custom_metric is None) != (worst is None):
            raise InputError("a custom metric needs its worst score. Pass both --custom-metric and --worst.")
        custom = None
        if custom_metric is not None and worst is not None:
            found = code.find(custom_metric)
            found.function()
            custom = found.pin(worst)
        ledger = cls(_site(path, key, progress))
        plan = ev.Plan(metric=metric, missing=missing, average_over=average_over, custom=custom)
        ledger.created = studies.create(ledger._site, plan, custodian)
        return ledger

    @classmethod
    def open(cls, path: StrPath = "ledger.db", *, key: StrPath | None = None, progress: Progress | None = None) -> Self:
        """Only writing needs a key. `progress` is called with a task's name, how much is done, and the total."""
        with suppress(Unverified), Store(Path(path)):  # a damaged ledger can still be asked to verify
            pass
        return cls(_site(path, key, progress))

    def fork(self, path: StrPath) -> "Ledger":
        """Start a ledger under this caller's key, with this one's plan, cases, evidence and revealed outcomes."""
        new = Ledger(replace(self._site, path=Path(path).absolute()))
        with verifier.verified(self._site, detail=True) as source:
            studies.fork(source, new._site)
        new.created = True
        return new

    # Keys

    @staticmethod
    def new_key(path: StrPath) -> str:
        """Make a key file, and return its public key."""
        try:
            return keys.create(Path(path)).public
        except FileExistsError:
            raise InputError(f"{path} exists, and will not be overwritten. Choose another path.", "exists") from None

    @staticmethod
    def public_key(path: StrPath | None = None) -> str:
        """The public key of a key file, by default the user's own."""
        return keys.find(None if path is None else Path(path)).public

    def grant(self, public_key: str, *, label: str | None = None) -> Result:
        return studies.grant(self._site, public_key, label)

    def revoke(self, public_key: str) -> Result:
        return studies.revoke(self._site, public_key)

    # Cases and outcomes

    def declare(
        self,
        cases: Input,
        *,
        split: str | None = None,
        show: Sequence[str] = (),
        tag: Sequence[str] = (),
        lead_days: int | None = None,
        split_at: date | str | None = None,
        dry_run: bool = False,
        skip_sealed: bool = False,
        reading: Reading = _PLAIN,
    ) -> Result:
        """Declare cases, and seal their `outcome` column if they have one."""
        from ledger.files.cases import Layout, read_cases
        from ledger.workflow.cases import declare, split_by_time

        at_least(1, lead_days=lead_days)
        if split and split_at:
            raise InputError("--split-at chooses the splits itself. Drop --split.")
        with Session(self._site, writable=False) as session:
            planned_tag = session.state.plan.average_over
        with building():
            rows = read_cases(cases, reading, Layout(split, _many(show), _many(tag), lead_days, planned_tag))
            if split_at:
                split_by_time(rows, iso_day(split_at, "--split-at"))
            return declare(self._site, rows, dry_run=dry_run, skip_sealed=skip_sealed)

    def void(
        self, cases: Sequence[str] = (), *, reason: str, given_away: bool = False, split: str | None = None
    ) -> Result:
        """Take cases out of the scores, in the open. `given_away` picks those that keep a run from being blind."""
        from ledger.workflow.cases import void

        return void(self._site, [*map(str, _many(cases))], reason, given_away=given_away, split=split)

    def seal(self, outcomes: Input, *, skip_sealed: bool = False, reading: Reading = _PLAIN) -> Result:
        """Commit to outcomes, and encrypt them to the custodian."""
        return _outcomes.seal(self._site, _read_outcomes(outcomes, reading), skip_sealed)

    def reveal(
        self,
        outcomes: Input | None = None,
        *,
        split: str | None = None,
        close_runs: bool = False,
        force: bool = False,
        restored: str | None = None,
        reading: Reading = _PLAIN,
    ) -> Result:
        """Open a split's sealed outcomes, and record any new ones that are given. This cannot be undone."""
        rows = None if outcomes is None else _read_outcomes(outcomes, reading)
        return _outcomes.reveal(self._site, rows, split, close_runs=close_runs, force=force, restored=restored)

    def correct(self, outcomes: Input, *, reason: str, reading: Reading = _PLAIN) -> Result:
        """Change revealed outcomes. An empty outcome withdraws the recorded one."""
        return _outcomes.correct(self._site, _read_outcomes(outcomes, reading), reason)

    # Evidence and runs

    def fetch(
        self,
        source: Search | str,
        *,
        name: str = DEFAULT_SET,
        split: str | None = None,
        limit: int | None = None,
        concurrency: int | None = None,
        dry_run: bool = False,
        price: float | None = None,
    ) -> Result:
        """Search for each case as of its cutoff, and save the results in an evidence set."""
        from ledger.workflow.evidence import fetch

        at_least(0, limit=limit, price=price)
        at_least(1, concurrency=concurrency)
        searching = _searching(source)
        with closing(searching.source):
            return fetch(
                self._site, searching, name, split, limit=limit, concurrency=concurrency, dry_run=dry_run, price=price
            )

    def brief(self, case: str, *, evidence: str = DEFAULT_SET) -> Brief:
        """What a run that started now would be shown. A warning of missing evidence is logged."""
        return views.brief(self._site, str(case), evidence)

    def run(
        self,
        name: str,
        agent: Spec,
        *,
        split: str | None = None,
        evidence: str | None = None,
        config: dict[str, Any] | None = None,
        unblinded: bool = False,
        primary: bool = False,
        trained_by: str | None = None,
        knowledge_cutoff: date | str | None = None,
        source: Search | str | None = None,
        max_searches: int | None = None,
        limit: int | None = None,
        concurrency: int | None = None,
        timeout: float = 600,
        executor: Executor | None = None,
        cluster: str | None = None,
        prompt: StrPath | None = None,
        samples: int | None = None,
        base_url: str | None = None,
        retries: int | None = None,
        rate: float | None = None,
        pass_env: Sequence[str] = (),
    ) -> Result:
        """Ask an agent about each case of a split. Calling it again resumes, and retries the failures."""
        from ledger.agents.choose import Setup, agent_for, knowledge_day
        from ledger.workflow import runner

        at_least(0, limit=limit, max_searches=max_searches, retries=retries)
        at_least(1, concurrency=concurrency, samples=samples)
        at_least(0.001, timeout=timeout, rate=rate)
        if max_searches and source is None:
            raise InputError("--max-searches needs somewhere to search. Pass --source.")
        if sum(option is not None for option in (source, executor, cluster)) > 1:
            raise InputError("workers get briefs only, and cannot search. Use one of source, executor and cluster.")
        if source is not None and max_searches is None and str(agent).startswith("openai:"):
            max_searches = 3
        setup = Setup(
            runs.pinned_config(config), timeout, max_searches, prompt, samples, base_url, retries, rate, pass_env
        )
        player = agent_for(agent, setup, self._site)
        if source is not None and not player.can_search:
            raise InputError("only Python and openai: agents can search. Drop --source, and use `ledger fetch`.")
        with ExitStack() as stack:
            searching = None if source is None else _searching(source)
            if searching:
                stack.callback(searching.source.close)
            if cluster:
                from ledger.net.cluster import connect

                executor, width = stack.enter_context(connect(cluster))
                concurrency = concurrency or width
            settings = (player.pins.settings or {}) | (searching.pins(max_searches) if searching else {})
            pins = replace(player.pins, settings=settings or None, trained_by=trained_by)
            pins = replace(pins, knowledge_cutoff=knowledge_day(knowledge_cutoff))
            evidence = evidence or (None if player.baseline else DEFAULT_SET)
            meta = (player.meta or {}) | {"concurrency": concurrency}
            load = runner.Workload(limit, concurrency, executor, searching, max_searches)
            return runner.run(
                self._site, runs.Entrant(name, pins, evidence, unblinded, primary, meta), player, split, load
            )

    def predict(
        self,
        name: str,
        predictions: Input,
        *,
        split: str | None = None,
        evidence: str | None = None,
        config: dict[str, Any] | None = None,
        unblinded: bool = False,
        primary: bool = False,
        trained_by: str | None = None,
        knowledge_cutoff: date | str | None = None,
        reading: Reading = _PLAIN,
    ) -> Result:
        """Commit predictions that were made elsewhere, as a run."""
        from ledger.agents.choose import knowledge_day
        from ledger.files.answers import read_predictions

        pins = ev.Agent(kind="imported", name="imported", config=runs.pinned_config(config), trained_by=trained_by)
        pins = replace(pins, knowledge_cutoff=knowledge_day(knowledge_cutoff))
        with building():
            rows = read_predictions(predictions, reading)
            return runs.predict(self._site, runs.Entrant(name, pins, evidence, unblinded, primary), rows, split)

    def close(self, name: str, *, split: str | None = None, abandon: bool = False) -> Result:
        """Close a run, recording the cases that it has not answered as failed."""
        return runs.close(self._site, name, split, abandon)

    def train(
        self,
        name: str,
        *,
        config: dict[str, Any] | None = None,
        evidence: str = DEFAULT_SET,
        source: Search | str | None = None,
        max_searches: int | None = None,
        reward: Spec | None = None,
        worst_reward: float | None = None,
        scorers: Sequence[Spec] = (),
    ) -> "Training":
        """Open a training run over the revealed train splits. Use it as a context manager.

        `reward(prediction, outcome)` replaces the default, which is minus the plan's score. It needs
        `worst_reward`, the reward for a malformed prediction.
        """
        from ledger.workflow.training import Training

        at_least(0, max_searches=max_searches)
        if (reward is None) != (worst_reward is None):
            raise InputError("a reward function needs its worst value. Pass both reward and worst_reward.")
        functions, pin = verifier.load_scorers(self._site, _many(scorers)), None
        if reward is not None and worst_reward is not None:
            found = code.find(reward)
            pin, functions[found.sha256, found.name] = found.pin(worst_reward), found.function()
        searching = None if source is None else _searching(source)
        settings = searching.pins(max_searches) if searching else None
        pins = ev.Agent(
            kind="training", name="training", config=runs.pinned_config(config), settings=settings, reward=pin
        )
        return Training(self._site, runs.Entrant(name, pins, evidence), functions, searching, max_searches)

    # Scores

    def score(self, *, scorers: Sequence[Spec] = ()) -> Result:
        """Record the plan's score for each closed run. They are in the result's `details["scores"]`."""
        from ledger.workflow.scores import score

        return score(self._site, _many(scorers))

    def replay(
        self,
        *,
        at: int | None = None,
        metric: Sequence[str] = (),
        average_over: str | None = None,
        by: str | None = None,
        split: Sequence[str] = (),
        per_case: bool = False,
        scorers: Sequence[Spec] = (),
    ) -> dict[str, Any]:
        """Recompute scores from the verified events, as of any of them. Several splits are pooled."""
        from ledger.analysis.recompute import recompute

        with verifier.verified(self._site, _many(scorers), until=at) as replay:
            return recompute(replay.state, _many(split), _many(metric), average_over, by, per_case)

    def compare(
        self,
        *runs: str,
        split: Sequence[str] = (),
        kind: str | None = None,
        metric: str | None = None,
        average_over: str | None = None,
        baseline: str | None = None,
        different_evidence: bool = False,
        scorers: Sequence[Spec] = (),
    ) -> dict[str, Any]:
        """A leaderboard. For exactly two runs, also the paired difference of the first less the second."""
        from ledger.analysis.compare import compare

        with verifier.verified(self._site, _many(scorers), detail=True) as replay:
            return compare(
                replay,
                runs,
                _many(split),
                kind=kind,
                metric=metric,
                average_over=average_over,
                baseline=baseline,
                different_evidence=different_evidence,
            )

    # Checking

    @contextmanager
    def _verifying(
        self, policy: Policy, scorers: Sequence[Spec], detail: bool
    ) -> Iterator[tuple[Verification, Replay | None]]:
        trusted = anchors.Trusted.of(policy)
        if policy.ask_witness:
            from ledger.net.receipts import latest

            # Asked before the ledger is read, so that an honest ledger is never behind the answer.
            with suppress(Unverified), Session(self._site, writable=False) as session:
                origin = session.state.created.origin
                trusted.answers = [("the witness", latest(url, origin)) for url in policy.ask_witness]
        with verifier.verifying(self._site, policy, trusted, _many(scorers), detail=detail) as found:
            yield found

    def verify(self, policy: Policy = _NO_DEMANDS, *, scorers: Sequence[Spec] = ()) -> Verification:
        """Check everything. A ledger that fails gives a result that is not `ok`, and no exception."""
        with self._verifying(policy, scorers, False) as (verdict, _):
            return verdict

    def audit(
        self,
        policy: Policy = _NO_DEMANDS,
        *,
        run: str | None = None,
        case: str | None = None,
        scorers: Sequence[Spec] = (),
    ) -> dict[str, Any]:
        """The verification, and for each run and case: did it precede outcome access, and how did it end?"""
        from ledger.analysis.audit import audit

        with self._verifying(policy, scorers, True) as (verdict, replay):
            return audit(verdict, replay, run, case)

    def checkpoint(self) -> dict[str, Any]:
        """The last commit: its `origin`, `size`, `root` and signed `note`, with the signer's and creator's vkeys."""
        with Session(self._site, writable=False) as session:
            return anchors.describe(session)

    def anchor(self, *, tsa: str | None = None, witness: str | None = None, witness_key: Sequence[str] = ()) -> Result:
        """Record a receipt for the present history, from a time-stamping authority or a witness."""
        from ledger.net import receipts
        from ledger.net.http import checked_url
        from ledger.workflow.redact import address

        if (tsa is None) == (witness is None):
            raise InputError("pass either --tsa URL or --witness URL.")
        url, trusted = checked_url(tsa or witness or ""), [*map(anchors.witness_key, _many(witness_key))]
        if tsa:
            return anchors.anchor(self._site, "tsa", address(url), lambda _, replay: receipts.time_stamp(tsa, replay))
        result = anchors.anchor(
            self._site, "witness", address(url), lambda *held: receipts.cosignature(url, trusted, *held)
        )
        result.notes += ["The cosignature was stored unchecked. Pass --witness-key to check it."] * (not trusted)
        return result

    # Looking

    def status(self) -> dict[str, Any]:
        """The plan, the splits, the runs and the `next` step."""
        from ledger.workflow.status import status

        with verifier.verified(self._site) as replay:
            return status(replay)

    def log(
        self, *, case: str | None = None, run: str | None = None, type: str | None = None, start: int = 0
    ) -> Iterator[str]:
        """The stored entries, each a line of JSON. A negative `start` counts from the end."""
        return views.entries(self._site, case, run, type, start)

    def show(self, case: str) -> dict[str, Any]:
        """One case and its events. A sealed outcome stays sealed."""
        return views.show(self._site, str(case))

    def blob(self, name: str) -> bytes:
        """A transcript, a saved reply or another blob, by the hash that an event gives."""
        return views.blob(self._site, name)

    def sql(self, query: str, *, scorers: Sequence[Spec] = ()) -> list[dict[str, Any]]:
        """Run one SELECT over the audit tables."""
        from ledger.analysis import sql

        with verifier.verified(self._site, _many(scorers), detail=True) as replay:
            return sql.query(replay, query)

    def rows(
        self, what: str, *, split: str | None = None, evidence: str = DEFAULT_SET, scorers: Sequence[Spec] = ()
    ) -> list[dict[str, Any]]:
        """The rows of "briefs", "events" or an audit table, ready for `pandas.DataFrame`."""
        from ledger.analysis import export

        with verifier.verified(self._site, _many(scorers), detail=True) as replay:
            return list(export.rows(replay, what, split, evidence)[1])

    def export(
        self,
        what: str,
        output: StrPath | TextIO,
        *,
        format: Literal["csv", "jsonl"] | None = None,
        split: str | None = None,
        evidence: str = DEFAULT_SET,
        scorers: Sequence[Spec] = (),
    ) -> None:
        """Write those rows to a path or an open file. "sqlite" writes all the audit tables to a path."""
        from ledger.analysis import export

        form = export.form_of(output, format)
        with verifier.verified(self._site, _many(scorers), detail=True) as replay, ExitStack() as stack:
            if what == "sqlite":
                from ledger.analysis import sql

                if split or not isinstance(output, str | os.PathLike):
                    raise InputError("`export sqlite` writes every table whole. Pass -o FILE, and no --split.")
                return sql.write(replay, stack.enter_context(output_file(Path(output))))
            columns, rows = export.rows(replay, what, split, evidence)
            if isinstance(output, str | os.PathLike):
                output = stack.enter_context(
                    stack.enter_context(output_file(Path(output))).open("w", encoding="utf-8", newline="")
                )
            export.write(output, form, columns, rows)

    def report(self, output: StrPath, policy: Policy = _NO_DEMANDS, *, scorers: Sequence[Spec] = ()) -> Verification:
        """Write one self-contained HTML page, even for a ledger that fails."""
        from ledger.report.page import render

        with (
            output_file(Path(output)) as draft,
            draft.open("wb") as file,
            self._verifying(policy, scorers, True) as (verdict, replay),
        ):
            file.writelines(render(verdict, replay, self.path.name))
        return verdict


def _site(path: StrPath, key: StrPath | None, progress: Progress | None) -> Site:
    return Site(Path(path).absolute(), None if key is None else Path(key).absolute(), progress)


def _many(values: Any) -> list[Any]:
    """One value is taken for a list of one, not for its letters."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _read_outcomes(source: Input, reading: Reading) -> Any:
    from ledger.files.answers import read_outcomes

    with building():
        return read_outcomes(source, reading)


def _searching(source: Search | str) -> "Searching":
    from ledger.sources.choose import searching

    return searching(source)
