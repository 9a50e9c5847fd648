"""The parts of a verification that the trusted code may not do itself.

Those are: loading the user's scorers, asking witnesses, running agents again, and writing the file of `remember`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ledger.checks.storage import StorageScan
from ledger.checks.verification import RegisteredChecks
from ledger.kernel.errors import Unverified
from ledger.kernel.replay import Replay
from ledger.settings.model import Spec
from ledger.store.append import signed_end
from ledger.store.executor import default_executor
from ledger.store.output import output_file
from ledger.store.reading import open_store
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.study.replay import load_scorers
from ledger.verdict import verifier
from ledger.verdict.policy import Policy
from ledger.verdict.trust import SuppliedNote, read_trust
from ledger.verdict.verifier import VerifierResult


@contextmanager
def verifying(
    workspace: Workspace,
    policy: Policy,
    scorers: Sequence[Spec],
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
