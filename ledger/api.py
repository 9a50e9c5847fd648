"""`Ledger`: a signature, a docstring and one call into `study` for each command.

Some modules are imported where they are used, so that a quick command does not wait for another's.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TextIO

from ledger.agents.briefs import Brief
from ledger.agents.options import DEFAULT_TIMEOUT, AgentSpec, ModelOptions, SandboxOptions
from ledger.evidence.options import Search
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.kernel.errors import InputError
from ledger.kernel.log.reader import require_ledger
from ledger.kernel.replay import Progress
from ledger.kernel.state import DEFAULT_SET
from ledger.results import Result
from ledger.store.workspace import Workspace
from ledger.study import anchor, keys, verify
from ledger.study import score as scores
from ledger.study.anchor import SignedCheckpoint
from ledger.study.score import compare, replay
from ledger.usercode.loading import Spec
from ledger.verdict.policy import Policy
from ledger.verdict.verifier import Verification
from ledger.views import export, status
from ledger.views import show as views
from ledger.views.audit import Audit
from ledger.views.compare import CompareOptions, Comparison
from ledger.views.replay import Recomputed, ReplayOptions
from ledger.views.show import ShownCase, blob, brief, entries
from ledger.views.status import Status

if TYPE_CHECKING:
    from ledger.runner.training import Training

StrPath = str | os.PathLike[str]
_PLAIN = Reading()
_NO_DEMANDS = Policy()


class Ledger:
    """One study in one SQLite file. Nothing is held open between calls, and threads may share it.

    Arguments are named after the options of the commands, which docs/commands.md describes. Where a
    method takes a file, it also takes a list of dicts or a pandas data frame. Every failure is a
    `LedgerError`, and a refused call writes nothing.
    """

    def __init__(self, workspace: Workspace) -> None:
        """Use `Ledger.init` or `Ledger.open`."""
        if not isinstance(workspace, Workspace):
            raise InputError("use Ledger.open(path) for a ledger that exists, or Ledger.init(path) for a new one.")
        self._workspace = workspace
        self.created = False
        """Whether the call that returned this object made the file."""

    def __repr__(self) -> str:
        return f"Ledger.open({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._workspace.path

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
        from ledger.study.create import init

        ledger = cls(_workspace(path, key, progress))
        ledger.created = init(
            ledger._workspace,
            metric=metric,
            missing=missing,
            average_over=average_over,
            custodian=custodian,
            custom_metric=custom_metric,
            worst=worst,
        )
        return ledger

    @classmethod
    def open(cls, path: StrPath = "ledger.db", *, key: StrPath | None = None, progress: Progress | None = None) -> Self:
        """Only writing needs a key. `progress` is called with a task's name, how much is done, and the total."""
        require_ledger(Path(path))
        return cls(_workspace(path, key, progress))

    def fork(self, path: StrPath) -> "Ledger":
        """Start a ledger under this caller's key, with this one's plan, cases, evidence and revealed outcomes."""
        from ledger.study.create import fork

        new = Ledger(replace(self._workspace, path=Path(path).absolute()))
        fork(self._workspace, new._workspace)
        new.created = True
        return new

    # Keys

    @staticmethod
    def new_key(path: StrPath) -> str:
        """Make a key file, and return its public key."""
        return keys.new_key(Path(path))

    @staticmethod
    def public_key(path: StrPath | None = None) -> str:
        """The public key of a key file, by default the user's own."""
        return keys.public_key(None if path is None else Path(path))

    def grant(self, public_key: str, *, label: str | None = None) -> Result:
        """Let another key write, from now on."""
        return keys.grant(self._workspace, public_key, label)

    def revoke(self, public_key: str) -> Result:
        """End a grant. What the key wrote before still stands."""
        return keys.revoke(self._workspace, public_key)

    # Cases and outcomes

    def declare(
        self,
        cases: Input,
        *,
        split: str | None = None,
        show: Sequence[str] = (),
        tag: Sequence[str] = (),
        lead_days: int | Sequence[int] | None = None,
        split_at: date | str | None = None,
        dry_run: bool = False,
        skip_sealed: bool = False,
        reading: Reading = _PLAIN,
    ) -> Result:
        """Declare cases, and seal their `outcome` column if they have one. Several `lead_days` give a case each."""
        from ledger.files.cases import Layout
        from ledger.study.declare import declare

        layout = Layout(split=split, show=_many(show), tag=_many(tag), lead_days=_many(lead_days))
        return declare(
            self._workspace, cases, reading, layout, split_at=split_at, dry_run=dry_run, skip_sealed=skip_sealed
        )

    def void(
        self, cases: Sequence[str] = (), *, reason: str, given_away: bool = False, split: str | None = None
    ) -> Result:
        """Take cases out of the scores, in the open. `given_away` picks those that keep a run from being blind."""
        from ledger.study.void import void

        return void(self._workspace, [str(case) for case in _many(cases)], reason, given_away=given_away, split=split)

    def seal(self, outcomes: Input, *, skip_sealed: bool = False, reading: Reading = _PLAIN) -> Result:
        """Commit to outcomes, and encrypt them to the custodian."""
        from ledger.study.seal import seal

        return seal(self._workspace, outcomes, reading, skip_sealed=skip_sealed)

    def reveal(
        self,
        outcomes: Input | None = None,
        *,
        split: str | None = None,
        close_runs: bool = False,
        force: bool = False,
        restored: str | None = None,
        score: bool = False,
        scorers: Sequence[Spec] = (),
        reading: Reading = _PLAIN,
    ) -> Result:
        """Open a split's sealed outcomes, and record any new ones that are given. This cannot be undone.

        With `score`, it also does what `score()` does, without verifying the ledger a second time.
        """
        from ledger.study.reveal import reveal

        return reveal(
            self._workspace,
            outcomes,
            reading,
            split_name=split,
            close_runs=close_runs,
            force=force,
            restored=restored,
            score=score,
            scorers=_many(scorers),
        )

    def correct(self, outcomes: Input, *, reason: str, reading: Reading = _PLAIN) -> Result:
        """Change revealed outcomes. An empty outcome withdraws the recorded one."""
        from ledger.study.correct import correct

        return correct(self._workspace, outcomes, reading, reason=reason)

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
        from ledger.study.fetch import FetchOptions, fetch

        options = FetchOptions(
            set=name, split=split, limit=limit, concurrency=concurrency, dry_run=dry_run, price=price
        )
        return fetch(self._workspace, source, options)

    def brief(self, case: str, *, evidence: str = DEFAULT_SET) -> Brief:
        """What a run that started now would be shown. A warning of missing evidence is logged."""
        return brief(self._workspace, str(case), evidence)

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
        timeout: float = DEFAULT_TIMEOUT,
        executor: Executor | None = None,
        cluster: str | None = None,
        prompt: StrPath | None = None,
        samples: int | None = None,
        base_url: str | None = None,
        retries: int | None = None,
        rate: float | None = None,
        pass_env: Sequence[str] = (),
        max_cost: float | None = None,
        dry_run: bool = False,
        gateway: bool = False,
        max_calls: int | None = None,
        sandbox: bool = False,
        include: Sequence[StrPath] = (),
        mount: Sequence[StrPath] = (),
        max_memory: float | None = None,
    ) -> Result:
        """Ask an agent about each case of a split. Calling it again resumes, and retries the failures."""
        from ledger.study.run import RunOptions, run

        options = RunOptions(
            name=name,
            split=split,
            evidence=evidence,
            config=config,
            unblinded=unblinded,
            primary=primary,
            trained_by=trained_by,
            knowledge_cutoff=knowledge_cutoff,
        )
        for_model = ModelOptions(prompt=prompt, samples=samples, base_url=base_url, retries=retries, rate=rate)
        spec = AgentSpec(
            agent,
            timeout=timeout,
            for_model=for_model,
            pass_env=_many(pass_env),
            include=_many(include),
            gateway=gateway or sandbox,
            max_calls=max_calls,
            sandbox=sandbox,
            for_sandbox=SandboxOptions(mount=_many(mount), max_memory=max_memory),
        )
        return run(
            self._workspace,
            options,
            spec,
            source=source,
            max_searches=max_searches,
            limit=limit,
            concurrency=concurrency,
            executor=executor,
            cluster=cluster,
            max_cost=max_cost,
            is_dry_run=dry_run,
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
        from ledger.study.predict import predict
        from ledger.study.run import RunOptions

        options = RunOptions(
            name=name,
            split=split,
            evidence=evidence,
            config=config,
            unblinded=unblinded,
            primary=primary,
            trained_by=trained_by,
            knowledge_cutoff=knowledge_cutoff,
        )
        return predict(self._workspace, options, predictions, reading)

    def close(self, name: str, *, split: str | None = None, abandon: bool = False) -> Result:
        """Close a run, recording the cases that it has not answered as failed."""
        from ledger.study.run import close

        return close(self._workspace, name, split, abandon=abandon)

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
        from ledger.study.train import train

        return train(
            self._workspace,
            name,
            config=config,
            evidence=evidence,
            source=source,
            max_searches=max_searches,
            reward=reward,
            worst_reward=worst_reward,
            scorers=_many(scorers),
        )

    # Scores

    def score(self, *, scorers: Sequence[Spec] = ()) -> Result:
        """Record the plan's score for each closed run. They are in the result's `details["scores"]`."""
        return scores.score(self._workspace, _many(scorers))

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
    ) -> Recomputed:
        """Recompute scores from the verified events, as of any of them. Several splits are pooled."""
        options = ReplayOptions(
            splits=_many(split), metrics=_many(metric), average_over=average_over, by=by, per_case=per_case
        )
        return replay(self._workspace, options, at=at, scorers=_many(scorers))

    def compare(
        self,
        *runs: str,
        split: Sequence[str] = (),
        shared: bool = False,
        kind: str | None = None,
        metric: str | None = None,
        average_over: str | None = None,
        baseline: str | None = None,
        different_evidence: bool = False,
        scorers: Sequence[Spec] = (),
    ) -> Comparison:
        """A leaderboard. For exactly two runs, also the paired difference of the first less the second."""
        options = CompareOptions(
            runs=runs,
            splits=_many(split),
            shared=shared,
            kind=kind,
            metric=metric,
            average_over=average_over,
            baseline=baseline,
            different_evidence=different_evidence,
        )
        return compare(self._workspace, options, _many(scorers))

    # Checking

    def verify(self, policy: Policy = _NO_DEMANDS, *, scorers: Sequence[Spec] = ()) -> Verification:
        """Check everything. A ledger that fails gives a result that is not `ok`, and no exception."""
        return verify.verify(self._workspace, policy, _many(scorers))

    def audit(
        self,
        policy: Policy = _NO_DEMANDS,
        *,
        run: str | None = None,
        case: str | None = None,
        per_case: bool = True,
        scorers: Sequence[Spec] = (),
    ) -> Audit:
        """The verification, and for each run and case: did it precede outcome access, and how did it end?

        With `per_case=False`, the list `cases` is left empty. That saves much memory on a large study.
        """
        return verify.audit(self._workspace, policy, _many(scorers), run=run, case=case, per_case=per_case)

    def reproduce(
        self,
        run: str,
        *,
        split: str | None = None,
        sample: int | None = None,
        concurrency: int | None = None,
        mount: Sequence[StrPath] = (),
        timeout: float | None = None,
        max_memory: float | None = None,
    ) -> Result:
        """Run a run's agent again, from the record alone. `details["ok"]` says whether every prediction matched."""
        from ledger.study.reproduce import reproduce

        policy = Policy(
            reproduce=True,
            split=split,
            mount=[Path(folder) for folder in _many(mount)],
            concurrency=concurrency,
            timeout=timeout,
            max_memory=max_memory,
        )
        return reproduce(self._workspace, run, policy, sample)

    def checkpoint(self) -> SignedCheckpoint:
        """The last commit: its `origin`, `size`, `root` and signed `note`, with the signer's and creator's vkeys."""
        return anchor.checkpoint(self._workspace)

    def anchor(self, *, tsa: str | None = None, witness: str | None = None, witness_key: Sequence[str] = ()) -> Result:
        """Record a receipt for the present history, from a time-stamping authority or a witness."""
        return anchor.anchor(self._workspace, tsa=tsa, witness=witness, witness_keys=_many(witness_key))

    # Publishing

    def attest(
        self,
        run: str,
        output: StrPath,
        *,
        split: Sequence[str] = (),
        against: str | None = None,
        scorers: Sequence[Spec] = (),
        force: bool = False,
    ) -> Result:
        """Write a run's score as an in-toto statement. `details["sentence"]` says it for a paper."""
        from ledger.study.attest import attest

        return attest(
            self._workspace,
            run,
            Path(output),
            splits=_many(split),
            against=against,
            scorers=_many(scorers),
            force=force,
        )

    def publish(self, output: StrPath, *, force: bool = False) -> Result:
        """Write a copy with the same events and root. It withholds evidence, transcripts and failures' messages.

        It also withholds each rationale that quotes the evidence, and refuses a leak that it cannot withhold.
        """
        from ledger.study.publish import publish

        return publish(self._workspace, Path(output), force=force)

    # Looking

    def status(self) -> Status:
        """The plan, the splits, the runs and the `next` step."""
        return status.status(self._workspace)

    def log(
        self,
        *,
        case: str | None = None,
        run: str | None = None,
        type: str | None = None,
        start: int = 0,
        texts: bool = False,
    ) -> Iterator[str]:
        """The stored entries, each a line of JSON. A negative `start` counts from the end.

        With `texts`, an entry also has the `rationale`, `message` or `problem` that its blob holds.
        """
        return entries(self._workspace, case=case, run=run, type=type, start=start, with_texts=texts)

    def show(self, case: str, *, run: str | None = None) -> ShownCase:
        """One case and its events. A sealed outcome stays sealed.

        With `run`, its `answer` has that run's attempts at the case, their conversations and its searches.
        """
        return views.show(self._workspace, str(case), run)

    def blob(self, name: str, *, unpack: bool = False) -> bytes:
        """A transcript, a saved reply or another blob, by the hash that an event gives, or its beginning.

        `unpack` gives a long transcript with every request and reply whole.
        """
        return blob(self._workspace, str(name), unpack=unpack)

    def sql(self, query: str, *, scorers: Sequence[Spec] = ()) -> list[dict[str, Any]]:
        """Run one SELECT over the audit tables."""
        return export.sql(self._workspace, query, _many(scorers))

    def rows(
        self, what: str, *, split: str | None = None, evidence: str = DEFAULT_SET, scorers: Sequence[Spec] = ()
    ) -> list[dict[str, Any]]:
        """The rows of "briefs", "events" or an audit table, ready for `pandas.DataFrame`."""
        return export.rows(self._workspace, what, split=split, evidence=evidence, scorers=_many(scorers))

    def export(
        self,
        what: str,
        output: StrPath | TextIO,
        *,
        format: Literal["csv", "jsonl"] | None = None,
        split: str | None = None,
        evidence: str = DEFAULT_SET,
        run: str | None = None,
        scorers: Sequence[Spec] = (),
        force: bool = False,
    ) -> None:
        """Write those rows to a path or an open file.

        "sqlite" writes all the audit tables to a path, and "agent" the stored files of `run` to a folder.
        """
        export.export(
            self._workspace,
            what,
            output,
            format=format,
            split=split,
            evidence=evidence,
            run=run,
            scorers=_many(scorers),
            force=force,
        )

    def report(
        self, output: StrPath, policy: Policy = _NO_DEMANDS, *, scorers: Sequence[Spec] = (), force: bool = False
    ) -> Verification:
        """Write one self-contained HTML page, even for a ledger that fails."""
        return verify.report(self._workspace, Path(output), policy, _many(scorers), force=force)


def _workspace(path: StrPath, key: StrPath | None, progress: Progress | None) -> Workspace:
    return Workspace(Path(path).absolute(), None if key is None else Path(key).absolute(), progress)


def _many(values: Any) -> list[Any]:
    """One value is taken for a list of one, not for its letters."""
    if values is None:
        return []
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [values]
