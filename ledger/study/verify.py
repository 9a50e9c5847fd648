"""Verified replays for the other commands, and the parts of a verification that the trusted code may not do itself.

Those are: loading the user's scorers, asking witnesses, running agents again, and writing the file of `remember`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ledger.checks.storage import StorageScan
from ledger.checks.verification import RegisteredChecks
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unverified
from ledger.kernel.replay import Replay, describe_withheld, replay
from ledger.results import Notes
from ledger.scoring.metrics import FunctionId, Scorer
from ledger.settings import model
from ledger.store.append import signed_end
from ledger.store.executor import default_executor
from ledger.store.output import output_file
from ledger.store.reading import open_store
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.usercode import loading
from ledger.verdict import verifier
from ledger.verdict.policy import Policy
from ledger.verdict.trust import SuppliedNote, read_trust
from ledger.verdict.verifier import VerifierResult


def load_scorers(workspace: Workspace, specs: Sequence[model.Spec]) -> dict[FunctionId, Scorer]:
    if specs:
        with suppress(Unverified), Session(workspace, writable=False) as session:  # the replay reports the damage
            return loading.pinned_scorers(session.state, specs)
    return {}


@contextmanager
def sound_replay(
    workspace: Workspace, scorers: Sequence[model.Spec] = (), *, detail: bool = False, until: int | None = None
) -> Iterator[Replay]:
    """Yield a replay that can be relied on, or raise Unverified if the ledger has an error. It may withhold blobs."""
    functions = load_scorers(workspace, scorers)
    with open_store(workspace.path) as store:
        replayed = replay(store, functions, workspace.progress, detail=detail, until=until, executor=default_executor())
        yield replayed.sound()


def notes_on_the_file(replayed: Replay) -> Notes:
    """Return what whoever reads from this file should know about it."""
    notes = Notes()
    if replayed.log.withheld:
        notes.info(f"This is a published copy, which withholds {describe_withheld(replayed.log)}.")
    return notes


def require_every_blob(replayed: Replay, purpose: str) -> None:
    if replayed.log.withheld:
        message = (
            f"{replayed.store.path} is a published copy, which withholds {describe_withheld(replayed.log)}. "
            f"{purpose} takes the original: ask its publisher."
        )
        raise RuleBroken(Code.PUBLISHED_COPY, message)


@contextmanager
def verifying(
    workspace: Workspace,
    policy: Policy,
    scorers: Sequence[model.Spec],
    *,
    scan_storage: bool = False,
    about_run: str | None = None,
) -> Iterator[VerifierResult]:
    """Verify with everything that the policy asks for. The file stays open inside the block."""
    # Witnesses are asked before the ledger is read, so that an honest ledger is never behind their answers.
    trust = replace(read_trust(policy), witness_answers=_ask_witnesses(workspace, policy.ask_witness))
    reproducer = None
    if policy.reproduce:
        from ledger.sandbox.reproduction import Reproducer  # httpx is slow to load

        reproducer = Reproducer(workspace, policy)
    scan = StorageScan() if scan_storage else None
    with verifier.verifying(
        workspace.path,
        policy,
        trust,
        RegisteredChecks(scan),
        scorers=load_scorers(workspace, scorers),
        progress=workspace.progress,
        reproducer=reproducer,
        about_run=about_run,
        observer=None if scan is None else scan.observe,
        open_store=open_store,
        executor=default_executor(),
    ) as result:
        if policy.remember and result.replay and not result.has_errors:
            _remember(result.replay, Path(policy.remember))
        yield result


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
