"""The verified replay that a step or a view starts from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ledger.kernel import replay as kernel_replay
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unverified
from ledger.kernel.log.integrity import CheckedLog
from ledger.kernel.replay import Replay, ReplayObserver, describe_withheld, replay
from ledger.kernel.state import State
from ledger.results import Notes
from ledger.scoring.metrics import FunctionId, Scorer
from ledger.settings.model import Spec
from ledger.store.executor import default_executor
from ledger.store.reading import open_store
from ledger.store.session import Session
from ledger.store.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")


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
    workspace: Workspace,
    scorers: Sequence[Spec] = (),
    *,
    detail: bool = False,
    until: int | None = None,
    observer: ReplayObserver | None = None,
) -> Iterator[Replay]:
    """Yield a replay that can be relied on, or raise Unverified if the ledger has an error. It may withhold blobs."""
    functions = load_scorers(workspace, scorers)
    with open_store(workspace.path) as store:
        executor = default_executor()
        yield replay(
            store, functions, workspace.progress, detail=detail, until=until, observer=observer, executor=executor
        ).sound()


@contextmanager
def meanwhile(
    replayed: Replay, work: Callable[Concatenate[Replay, P], T], *args: P.args, **kwargs: P.kwargs
) -> Iterator[Callable[[], T]]:
    """Start some work on a sound replay's events and blobs, and yield a function that returns its result.

    For a large ledger, a second process does it while the block runs. So `work` may not use the replay's state, and
    its arguments and result must pickle. Otherwise it is done here, when its result is asked for.
    """
    executor = default_executor() if replayed.head.size > kernel_replay.EXECUTOR_THRESHOLD else None
    if executor is None:
        yield partial(work, replayed, *args, **kwargs)
        return
    future = executor.submit(_reopened, replayed.store.file, replayed.log, work, args, kwargs)
    try:
        yield future.result
    finally:
        future.cancel()  # in case the block raised, or was interrupted


def _reopened(file: Path, log: CheckedLog, work: Callable[..., T], args: Sequence[Any], kwargs: dict[str, Any]) -> T:
    """The file may have been replaced since, but each event and blob is held against its verified hash when read."""
    with open_store(file) as store:
        return work(Replay(store, State(store.blob), log, []), *args, **kwargs)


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
