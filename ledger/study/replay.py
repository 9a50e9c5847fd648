"""The verified replay that a step or a view starts from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unverified
from ledger.kernel.replay import Replay, describe_withheld, replay
from ledger.results import Notes
from ledger.scoring.metrics import FunctionId, Scorer
from ledger.settings.model import Spec
from ledger.store.executor import default_executor
from ledger.store.reading import open_store
from ledger.store.session import Session
from ledger.store.workspace import Workspace


def load_scorers(workspace: Workspace, specs: Sequence[Spec]) -> dict[FunctionId, Scorer]:
    if specs:
        from ledger.usercode import loading  # most replays run no code of the user's

        with suppress(Unverified), Session(workspace, writable=False) as session:  # the replay reports the damage
            return loading.pinned_scorers(session.state, specs)
    return {}


def unpinned_among(workspace: Workspace, specs: Sequence[Spec]) -> list[Spec]:
    """Return the functions that the ledger does not pin. None of their files is run."""
    if specs:
        from ledger.usercode import loading

        with suppress(Unverified), Session(workspace, writable=False) as session:  # the replay reports the damage
            return [spec for spec in specs if loading.as_pinned(session.state, loading.find(spec)) is None]
    return []


@contextmanager
def sound_replay(
    workspace: Workspace, scorers: Sequence[Spec] = (), *, detail: bool = False, until: int | None = None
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
