"""Verification for a caller of the library. It adds what the trusted base may not do itself.

That is to load the user's scorers, to ask witnesses, to run agents again, and to write the file of `remember`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ledger.checks.side_checks import SideChecks
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.replay import Replay, replay, what_is_withheld
from ledger.results import Notes
from ledger.scoring.metrics import FunctionId, Scorer
from ledger.store.append import signed_end
from ledger.store.output import output_file
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.usercode import loading
from ledger.verdict import verifier
from ledger.verdict.policy import ALLOW_WITHHELD, Policy
from ledger.verdict.trust import SuppliedNote, read_trust
from ledger.verdict.verifier import Examined, Verification
from ledger.views.audit import Audit, audit_of


def load_scorers(workspace: Workspace, specs: Sequence[loading.Spec]) -> dict[FunctionId, Scorer]:
    if specs:
        with suppress(Unverified), Session(workspace, writable=False) as session:  # the replay reports the damage
            return loading.pinned_scorers(session.state, specs)
    return {}


@contextmanager
def sound_replay(
    workspace: Workspace, scorers: Sequence[loading.Spec] = (), *, detail: bool = False, until: int | None = None
) -> Iterator[Replay]:
    """A replay that can be relied on. It raises Unverified if the ledger has any error. Withheld blobs are none."""
    functions = load_scorers(workspace, scorers)
    with Store(workspace.path) as store:
        yield replay(store, functions, workspace.progress, detail=detail, until=until).sound()


def notes_on_the_file(replayed: Replay) -> Notes:
    """What whoever reads from it should know."""
    notes = Notes()
    if replayed.log.withheld:
        notes.info(f"This is a published copy, which withholds {what_is_withheld(replayed.log)}.")
    return notes


def require_every_blob(replayed: Replay, purpose: str) -> None:
    if replayed.log.withheld:
        message = (
            f"{replayed.store.path} is a published copy, which withholds {what_is_withheld(replayed.log)}. "
            f"{purpose} takes the original: ask its publisher."
        )
        raise RuleBroken(Code.PUBLISHED_COPY, message)


@contextmanager
def _verifying(
    workspace: Workspace,
    policy: Policy,
    scorers: Sequence[loading.Spec],
    *,
    side_checks: bool,
    about_run: str | None = None,
) -> Iterator[Examined]:
    # Witnesses are asked before the ledger is read, so that an honest ledger is never behind their answers.
    trust = replace(read_trust(policy), witness_answers=_ask_witnesses(workspace, policy.ask_witness))
    reproducer = None
    if policy.reproduce:
        from ledger.sandbox.reproduction import Reproducing  # httpx is slow to load

        reproducer = Reproducing(workspace, policy)
    with verifier.verifying(
        workspace.path,
        policy,
        trust,
        load_scorers(workspace, scorers),
        workspace.progress,
        detail=policy.reproduce,
        more_warnings=SideChecks() if side_checks else None,
        reproducer=reproducer,
        about_run=about_run,
    ) as examined:
        if policy.remember and examined.replay and not examined.has_errors:
            _remember(examined.replay, Path(policy.remember))
        yield examined


def _ask_witnesses(workspace: Workspace, urls: Sequence[str]) -> list[SuppliedNote]:
    if not urls:
        return []
    from ledger.providers.receipts import latest  # httpx is slow to load

    try:
        with Session(workspace, writable=False) as session:
            origin = session.state.created.origin
    except Unverified:
        return []  # the replay reports the damage
    return [SuppliedNote("the witness", latest(url, origin)) for url in urls]


def _remember(replayed: Replay, path: Path) -> None:
    end = signed_end(replayed.store, replayed.head.size, replayed.head.origin, replayed.state.keys)
    with output_file(path, lambda _: True, force=False) as draft:  # it has been read as a checkpoint
        draft.write_bytes(end.note())


def verify(workspace: Workspace, policy: Policy, scorers: Sequence[loading.Spec]) -> Verification:
    with _verifying(workspace, policy, scorers, side_checks=False) as examined:
        return examined.verification


def audit(
    workspace: Workspace,
    policy: Policy,
    scorers: Sequence[loading.Spec],
    *,
    run: str | None,
    case: str | None,
    per_case: bool,
) -> Audit:
    with _verifying(workspace, policy, scorers, side_checks=True, about_run=run) as examined:
        return audit_of(examined.verification, examined.replay, run, case, per_case=per_case)


def report(
    workspace: Workspace, output: Path, policy: Policy, scorers: Sequence[loading.Spec], *, force: bool
) -> Verification:
    from ledger.views.report.page import (
        is_a_report,
        render,  # Jinja, NumPy and SciPy are slow to load
    )

    policy = replace(policy, allow=[*policy.allow, ALLOW_WITHHELD])  # the page says so at its top
    with (
        output_file(output, is_a_report, force=force) as draft,
        draft.open("wb") as file,
        _verifying(workspace, policy, scorers, side_checks=True) as examined,
    ):
        file.writelines(render(examined.verification, examined.replay, policy, workspace.path.name))
    return examined.verification
