"""`Ledger`: for each command, a method that takes its settings and makes one call into `study` or `views`.

Most modules are imported where they are used, so that a quick command does not wait for another's.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from ledger.kernel.errors import InputError
from ledger.kernel.replay import Progress
from ledger.results import Result
from ledger.settings.checking import AuditSettings, ReportSettings, ReproduceSettings, VerifySettings
from ledger.settings.evidence import FetchSettings
from ledger.settings.model import Settings, StrPath
from ledger.settings.publishing import AnchorSettings, AttestSettings, PublishSettings
from ledger.settings.runs import (
    CloseSettings,
    PackSettings,
    PredictSettings,
    RegisterSettings,
    RunSettings,
    TrainSettings,
)
from ledger.settings.study import (
    ApplySettings,
    CorrectSettings,
    DeclareSettings,
    GrantSettings,
    InitSettings,
    RevealSettings,
    ScoreSettings,
    SealSettings,
    VoidSettings,
)
from ledger.settings.views import (
    BlobSettings,
    BriefSettings,
    CompareSettings,
    ExportSettings,
    LogSettings,
    ReplaySettings,
    RowsSettings,
    ShowSettings,
    SqlSettings,
)
from ledger.store.reading import require_ledger
from ledger.store.workspace import Workspace

if TYPE_CHECKING:
    from ledger.agents.briefs import Brief
    from ledger.runner.training import Training
    from ledger.study.anchor import SignedCheckpoint
    from ledger.views.audit import Audit
    from ledger.views.compare import Comparison
    from ledger.views.replay import Recomputed
    from ledger.views.show import ShownCase
    from ledger.views.status import Status
    from ledger.views.verify import Verification

Fields = ParamSpec("Fields")
Model = TypeVar("Model", bound=Settings)
Owner = TypeVar("Owner")
Returned = TypeVar("Returned")


def _takes(
    model: Callable[Fields, Model],
) -> Callable[[Callable[[Owner, Model], Returned]], Callable[Concatenate[Owner, Fields], Returned]]:
    """Give a method the model's fields as its parameters, for callers and type checkers. Its body gets the model."""

    def decorate(method: Callable[[Owner, Model], Returned]) -> Callable[Concatenate[Owner, Fields], Returned]:
        @wraps(method)
        def call(owner: Owner, /, *args: Fields.args, **kwargs: Fields.kwargs) -> Returned:
            return method(owner, model(*args, **kwargs))

        assert isinstance(model, type) and issubclass(model, Settings)
        vars(call)["__signature__"] = model.method_signature(method.__annotations__["return"])
        return call

    return decorate


class _OfClassOrInstance(Generic[Fields, Returned]):
    """A method whose first argument is the instance, or the class if it is called on that."""

    def __init__(self, method: Callable[Concatenate[Any, Fields], Returned]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Callable[Fields, Returned]:
        return MethodType(self._method, owner if instance is None else instance)


class Ledger:
    """One study in one SQLite file. Nothing is held open between calls, and threads may share it.

    Arguments are named after the options of the commands, which the reference describes. Where a
    method takes a file, it also takes a list of dicts or a pandas data frame. A refusal is a
    `LedgerError`, and writes nothing.

    The `ledger` command turns Python's cycle collector off, and the library leaves it alone. For the command's speed on
    a large ledger, call `gc.disable()` around a method.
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
    @_takes(InitSettings)
    def init(cls, settings: InitSettings) -> Self:
        """Fix the plan and make the file. If the same ledger is there already, open it."""
        from ledger.study.create import init

        ledger = cls(_workspace(settings.path, settings.key, settings.progress))
        ledger.created = init(ledger._workspace, settings)
        return ledger

    @classmethod
    def open(cls, path: StrPath = "ledger.db", *, key: StrPath | None = None, progress: Progress | None = None) -> Self:
        """Only writing needs a key. `progress` is called with a task's name, how much is done, and the total."""
        require_ledger(Path(path))
        return cls(_workspace(path, key, progress))

    @_OfClassOrInstance
    @_takes(ApplySettings)
    def apply(self: "Ledger | type[Ledger]", settings: ApplySettings) -> Result:
        """Bring a ledger up to a study file. `details` has the `steps`, the `leaderboards` and the `verification`.

        `Ledger.apply()` works on `db`, by default the ledger.db beside the file, and makes it if need be.
        `ledger.apply()` works on that ledger. Meanwhile, the process's working directory is the file's folder.
        """
        from ledger.views.apply import apply

        if not isinstance(self, Ledger):
            db = settings.db or Path(settings.file).parent / "ledger.db"
            return apply(_workspace(db, settings.key, settings.progress), settings)
        if settings.given("db", "key", "progress"):
            raise InputError("an open ledger has its own db, key and progress. Drop them, or call Ledger.apply().")
        return apply(self._workspace, settings)

    def fork(self, path: StrPath) -> "Ledger":
        """Start a ledger under this caller's key, with this one's plan, cases, evidence and revealed outcomes."""
        from ledger.study.fork import fork

        new = Ledger(replace(self._workspace, path=Path(path).absolute()))
        fork(self._workspace, new._workspace)
        new.created = True
        return new

    # Keys

    @classmethod
    @_takes(PackSettings)
    def pack(cls, settings: PackSettings) -> Result:
        """Write an agent as one file, for a referee to run. It needs no ledger. `details` has the file's `sha256`."""
        from ledger.study.pack import pack

        return pack(settings)

    @staticmethod
    def new_key(path: StrPath) -> str:
        """Make a key file, and return its public key."""
        from ledger.study.keys import new_key

        return new_key(Path(path))

    @staticmethod
    def public_key(path: StrPath | None = None) -> str:
        """The public key of a key file, by default the user's own."""
        from ledger.study.keys import public_key

        return public_key(None if path is None else Path(path))

    @_takes(GrantSettings)
    def grant(self, settings: GrantSettings) -> Result:
        """Let another key write, from now on."""
        from ledger.study.keys import grant

        return grant(self._workspace, settings)

    def revoke(self, public_key: str) -> Result:
        """End a grant. What the key wrote before still stands."""
        from ledger.study.keys import revoke

        return revoke(self._workspace, public_key)

    # Cases and outcomes

    @_takes(DeclareSettings)
    def declare(self, settings: DeclareSettings) -> Result:
        """Declare cases, and seal their `outcome` column if they have one. Several `lead_days` give a case each."""
        from ledger.study.declare import declare

        return declare(self._workspace, settings)

    @_takes(VoidSettings)
    def void(self, settings: VoidSettings) -> Result:
        """Take cases out of the scores, in the open. `given_away` picks those that keep a run from being blind."""
        from ledger.study.void import void

        return void(self._workspace, settings)

    @_takes(SealSettings)
    def seal(self, settings: SealSettings) -> Result:
        """Commit to outcomes, and encrypt them to the custodian."""
        from ledger.study.seal import seal

        return seal(self._workspace, settings)

    @_takes(RevealSettings)
    def reveal(self, settings: RevealSettings) -> Result:
        """Open a split's sealed outcomes, and record any new ones that are given. This cannot be undone.

        With `score`, it also does what `score()` does, without verifying the ledger a second time.
        """
        from ledger.study.reveal import reveal

        return reveal(self._workspace, settings)

    @_takes(CorrectSettings)
    def correct(self, settings: CorrectSettings) -> Result:
        """Change revealed outcomes. An empty outcome withdraws the recorded one."""
        from ledger.study.correct import correct

        return correct(self._workspace, settings)

    # Evidence and runs

    @_takes(FetchSettings)
    def fetch(self, settings: FetchSettings) -> Result:
        """Search for each case as of its cutoff, and save the results in an evidence set."""
        from ledger.study.fetch import fetch

        return fetch(self._workspace, settings)

    @_takes(BriefSettings)
    def brief(self, settings: BriefSettings) -> "Brief":
        """What a run that started now would be shown. A warning of missing evidence is logged."""
        from ledger.views.show import brief

        return brief(self._workspace, settings.case, settings.evidence)

    @_takes(RunSettings)
    def run(self, settings: RunSettings) -> Result:
        """Ask an agent about each case of a split. Calling it again resumes, and retries the failures."""
        from ledger.study.run import run

        return run(self._workspace, settings)

    @_takes(PredictSettings)
    def predict(self, settings: PredictSettings) -> Result:
        """Commit predictions that were made elsewhere, as a run."""
        from ledger.study.predict import predict

        return predict(self._workspace, settings)

    @_takes(RegisterSettings)
    def register(self, settings: RegisterSettings) -> Result:
        """Fix, before the reveal, which run, rival and cases the study is about. The runs need not have started."""
        from ledger.study.register import register

        return register(self._workspace, settings)

    @_takes(CloseSettings)
    def close(self, settings: CloseSettings) -> Result:
        """Close a run, recording the cases that it has not answered as failed."""
        from ledger.study.run import close

        return close(self._workspace, settings)

    @_takes(TrainSettings)
    def train(self, settings: TrainSettings) -> "Training":
        """Open a training run over the revealed train splits. Use it as a context manager.

        `reward(prediction, outcome)` replaces the default, which is minus the plan's score. It needs
        `worst_reward`, the reward for a malformed prediction.
        """
        from ledger.study.train import train

        return train(self._workspace, settings)

    # Scores

    @_takes(ScoreSettings)
    def score(self, settings: ScoreSettings) -> Result:
        """Record the plan's score for each closed run. They are in the result's `details["scores"]`."""
        from ledger.study.score import score

        return score(self._workspace, settings)

    @_takes(ReplaySettings)
    def replay(self, settings: ReplaySettings) -> "Recomputed":
        """Recompute scores from the verified events, as of any of them. Several splits are pooled."""
        from ledger.views.replay import replay

        return replay(self._workspace, settings)

    def compare(self, *runs: str, **options: Any) -> "Comparison":
        """A leaderboard of runs, by name or pattern. For exactly two, also the paired difference, first less second."""
        from ledger.views.compare import compare

        return compare(self._workspace, CompareSettings(runs, **options))

    # No model has `*runs` in its own signature, so `_takes` cannot serve here.
    vars(compare)["__signature__"] = CompareSettings.method_signature("Comparison", variadic="runs")

    # Checking

    @_takes(VerifySettings)
    def verify(self, settings: VerifySettings) -> "Verification":
        """Check everything. A ledger that fails gives a result that is not `ok`, and no exception."""
        from ledger.views.verify import verify

        return verify(self._workspace, settings)

    @_takes(AuditSettings)
    def audit(self, settings: AuditSettings) -> "Audit":
        """The verification, and for each run and case: did it precede outcome access, and how did it end?

        With `per_case=False`, the list `cases` is left empty. That saves much memory on a large study.
        """
        from ledger.views.audit import audit

        return audit(self._workspace, settings)

    @_takes(ReproduceSettings)
    def reproduce(self, settings: ReproduceSettings) -> Result:
        """Run a run's agent again, from the record alone. `details["ok"]` says whether every prediction matched."""
        from ledger.study.reproduce import reproduce

        return reproduce(self._workspace, settings)

    def checkpoint(self) -> "SignedCheckpoint":
        """The last commit: its `origin`, `size`, `root` and signed `note`, with the signer's and creator's vkeys."""
        from ledger.study.anchor import checkpoint

        return checkpoint(self._workspace)

    @_takes(AnchorSettings)
    def anchor(self, settings: AnchorSettings) -> Result:
        """Record a receipt for the present history, from a time-stamping authority or a witness."""
        from ledger.study.anchor import anchor

        return anchor(self._workspace, settings)

    # Publishing

    @_takes(AttestSettings)
    def attest(self, settings: AttestSettings) -> Result:
        """Write a run's score as an in-toto statement. `details["sentence"]` says it for a paper."""
        from ledger.views.attest import attest

        return attest(self._workspace, settings)

    @_takes(PublishSettings)
    def publish(self, settings: PublishSettings) -> Result:
        """Write a copy with the same events and root. It withholds evidence, transcripts and failures' messages.

        It also withholds each rationale that quotes the evidence, and refuses a leak that it cannot withhold.
        """
        from ledger.study.publish import publish

        return publish(self._workspace, settings)

    # Looking

    def status(self) -> "Status":
        """The plan, the splits, the runs and the `next` step."""
        from ledger.views.status import status

        return status(self._workspace)

    @_takes(LogSettings)
    def log(self, settings: LogSettings) -> Iterator[str]:
        """The stored entries, each a line of JSON. A negative `start` counts from the end.

        With `texts`, an entry also has the `rationale`, `message` or `problem` that its blob holds.
        """
        from ledger.views.show import entries

        return entries(self._workspace, settings)

    @_takes(ShowSettings)
    def show(self, settings: ShowSettings) -> "ShownCase":
        """One case and its events. A sealed outcome stays sealed.

        With `run`, its `answer` has that run's attempts at the case, their conversations and its searches.
        """
        from ledger.views.show import show

        return show(self._workspace, settings.case, settings.run)

    @_takes(BlobSettings)
    def blob(self, settings: BlobSettings) -> bytes:
        """A transcript, a saved reply or another blob, by the hash that an event gives, or its beginning.

        `unpack` gives a long transcript with every request and reply whole.
        """
        from ledger.views.show import blob

        return blob(self._workspace, settings.name, unpack=settings.unpack)

    @_takes(SqlSettings)
    def sql(self, settings: SqlSettings) -> list[dict[str, Any]]:
        """Run one SELECT over the audit tables. Its result is held in memory, so for many rows use `export`."""
        from ledger.views.export import sql

        return sql(self._workspace, settings)

    @_takes(RowsSettings)
    def rows(self, settings: RowsSettings) -> list[dict[str, Any]]:
        """The rows of "briefs", "events" or an audit table, ready for `pandas.DataFrame`.

        They are all held in memory, whereas `export` writes a few at a time.
        """
        from ledger.views.export import rows

        return rows(self._workspace, settings)

    @_takes(ExportSettings)
    def export(self, settings: ExportSettings) -> None:
        """Write those rows to a path or an open file.

        "sqlite" writes all the audit tables to a path, and "agent" the stored files of `run` to a folder.
        """
        from ledger.views.export import export

        export(self._workspace, settings)

    @_takes(ReportSettings)
    def report(self, settings: ReportSettings) -> "Verification":
        """Write one self-contained HTML page, even for a ledger that fails."""
        from ledger.views.report import report

        return report(self._workspace, settings)


def _workspace(path: StrPath, key: StrPath | None, progress: Progress | None) -> Workspace:
    return Workspace(Path(path).absolute(), None if key is None else Path(key).absolute(), progress)
