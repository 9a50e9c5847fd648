"""Importing predictions that were made elsewhere, as a run."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from ledger.checks.ranges import describe_interpolation
from ledger.evidence.sets import require_known_set
from ledger.files.aggregation import Aggregator, SourcedPrediction
from ledger.files.predictions import Predictions, read_predictions
from ledger.files.reports import report_columns
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.fields import AgentPins
from ledger.kernel.state import Case, RunOnSplit, State
from ledger.kernel.text import count, some
from ledger.results import Notes, Result, zero_counts
from ledger.runner import plan, recording
from ledger.runner.plan import Rounds
from ledger.runner.recording import RunRequest, redacted_prediction, why_it_cannot_be_public
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor
from ledger.settings.runs import PredictSettings
from ledger.store import index
from ledger.store.append import Unrecordable
from ledger.store.case_ids import focus_on_questions
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace
from ledger.study.reports import NOTHING_REPORTED, ImportedReports, Reported
from ledger.verdict.names import is_pattern, split_named, splits_matching

_WHY_SKIPPED = {
    "skipped": "already committed",
    "voided": "already voided",
    "empty": "with no prediction",
    "elsewhere": "of other splits",
}


class _ToCommit(NamedTuple):
    case: Case
    given: SourcedPrediction | None  # None if it has only failures
    reported: Reported

    @property
    def starts_a_run(self) -> bool:
        return not self.case.is_voided and (self.given is not None or self.reported.has_browsed)


def predict(workspace: Workspace, settings: PredictSettings) -> Result:
    return import_predictions(workspace, settings, request_to_import(settings))


def request_to_import(settings: PredictSettings) -> RunRequest:
    return RunRequest.of(settings, AgentPins(kind="imported", name="imported", config=settings.config))


def import_predictions(
    workspace: Workspace, settings: PredictSettings, request: RunRequest, other_splits: Collection[str] = ()
) -> Result:
    """`other_splits` are those into which the caller imports the same file, so that their rows are no mistake."""
    file = read_predictions(settings.predictions, settings.reading, workspace, partial(_check, workspace, settings))
    with Session(workspace) as session, session.locked():
        if request.name not in session.state.runs and not workspace.is_rehearsal:  # where it is yet to be fetched
            require_known_set(session.store, request.evidence)
        importer = _PredictionImporter(session, request, file, other_splits)
        if settings.split is not None and is_pattern(session.state, settings.split):
            return importer.into_rounds(settings.split)
        return importer.into_split(split_named(session.state, settings.split).name)


def _check(workspace: Workspace, settings: PredictSettings, part: Predictions) -> None:
    """Judge the rows of a part of a file, as far as the import is sure to read them."""
    with part.rows.looked_up(workspace) as session:
        rows_of_case, _ = part.rows.by_case(session)
        split = split_named(session.state, settings.split)
    aggregate = settings.reading.aggregate
    if aggregate is not None and part.table.has("made_at"):  # any row may be superseded by one that is still to come
        return
    aggregator = Aggregator(part)
    for case, rows in rows_of_case.items():
        if case.split is not split:
            continue
        if aggregate is None and part.has_a_forecast_in_each_row(case.spec):
            aggregator.of_case(rows, case.spec)
        else:
            for row in rows:
                part.check_alone(row, case.spec)


class _PredictionImporter:
    """In a session that holds the lock. All is recorded in one transaction."""

    def __init__(
        self,
        session: Session,
        request: RunRequest,
        file: Predictions,
        other_splits: Collection[str],
    ) -> None:
        self.session = session
        self.other_splits = other_splits
        self.request = request
        self.file = file
        self.aggregator = Aggregator(file)
        self.counts = zero_counts("committed", "failed", *_WHY_SKIPPED, "late")
        self.redactor = Redactor(detection.within_reach())
        self.reports: ImportedReports | None = None  # most files have none
        self.unknown: list[int] = []  # rows
        self.interpolated: dict[Case, int] = {}  # how many quantiles were, of each prediction that is committed so
        self.made_late: list[str] = []  # the cases that are committed with such a forecast

    def into_split(self, name: str) -> Result:
        is_new = self.session.state.run_on(self.request.name, name) is None
        is_whole = _needs_whole_split(self.session, self.request, name, len(self.file.rows.ids))
        state = self._focus([name] if is_whole else [])
        if not is_whole and not state.cases.keys() >= set(self.file.rows.ids):  # a row may be for several cases
            is_whole = _needs_whole_split(self.session, self.request, name, len(state.splits[name].cases))
            if is_whole:
                self._focus([name])
        with self.session.writing(self.session.state) as tx:
            run = self._begin(tx, name)
            to_commit = self._read(Rounds(to_do=[name]))[name]
            self._commit(tx, run, to_commit)
            if is_new and not run.predictions and not run.browsed_at:
                raise self._nothing_for(name)
            if is_whole:
                recording.close_if_done(tx, run)
        return self._result(name, [run], [])

    def into_rounds(self, pattern: str) -> Result:
        """The run starts only on the rounds for which the file has a prediction."""
        matching = splits_matching(self.session.state, pattern)
        self._focus(plan.unfinished(self.request, matching))
        found = plan.rounds_of(self.session, self.request, [split.name for split in matching])
        runs = []
        with self.session.writing(self.session.state) as tx:
            by_split = self._read(found)
            for name in found.closed:
                runs.append(recording.begin(tx, self.request, tx.state.splits[name], "blind"))  # which checks its pins
            self._compare_with_closed([each for name in found.closed for each in by_split[name]])
            for name in found.to_do:
                has_begun = tx.state.run_on(self.request.name, name) is not None
                if has_begun or any(each.starts_a_run for each in by_split[name]):
                    run = self._begin(tx, name)
                    self._commit(tx, run, by_split[name])
                    recording.close_if_done(tx, run)
                    runs.append(run)
            plan.explain(self.session, self.request, found)
            if not runs:
                raise self._nothing_for(pattern)
        if unanswered := [name for name in found.to_do if tx.state.run_on(self.request.name, name) is None]:
            self.session.notes.info(f"No row holds a prediction for {some(unanswered, 20)}.")
        return self._result(pattern, runs, found.passed_over)

    def _focus(self, whole_splits: Collection[str]) -> State:
        rows = self.file.rows
        scope = Scope(cases=rows.ids, splits=whole_splits, evidence=self.file.has_cites, runs=[self.request.name])
        return focus_on_questions(self.session, scope)

    def _begin(self, tx: Transaction, name: str) -> RunOnSplit:
        split = tx.state.splits[name]
        run = recording.begin(tx, self.request, split, recording.evaluation_mode(self.request, split))
        if self.request.primary and not run.is_primary:
            recording.nominate(tx, run)
        return run

    def _read(self, found: Rounds) -> dict[str, list[_ToCommit]]:
        """The file's prediction for each case, by split."""
        rows = self.file.rows
        to_do = set(found.to_do)
        to_read = to_do | set(found.closed)
        rows_of_case, self.unknown = rows.by_case(self.session, to_do)
        if columns := report_columns(rows.table):
            name = self.request.name
            self.reports = ImportedReports(self.session, name, self.file, columns, self.aggregator, self.redactor)

        by_split = defaultdict(list)
        first_case_of_row: dict[int, Case] = {}
        for case, its_rows in self.session.workspace.tracked("Reading", rows_of_case.items(), len(rows_of_case)):
            split = case.split.name
            if split not in to_read:
                if not rows.skip_unknown and split not in found.passed_over and split not in self.other_splits:
                    message = f'"{case.id}" is in split "{split}". Pass that --split, or --skip-unknown.'
                    raise InputError(message, Code.UNKNOWN_CASE).at(rows.table.place(its_rows[0], "id"))
                self.counts["elsewhere"] += 1
                continue
            given = self.aggregator.of_case(its_rows, case.spec)
            if given is None:
                if any(row not in rows.table.invalid.errors for row in its_rows):
                    self.counts["empty"] += 1
            elif (
                split in to_do
                and not case.is_voided
                and self.file.made_at[given.row] is None
                and rows.ids[given.row] != case.id
            ):
                self._require_one_cutoff(given.row, first_case_of_row.setdefault(given.row, case), case)
            reported = self.reports.of_case(case, its_rows, given) if self.reports else NOTHING_REPORTED
            if reported.has_browsed:
                given = None
            if given is not None or reported.failures:
                by_split[split].append(_ToCommit(case, given, reported))
        rows.table.invalid.require_valid_rows()
        self.counts["late"] = self.aggregator.late_count
        self.counts["empty"] -= len(self.aggregator.with_only_late_forecasts)
        return by_split

    def _require_one_cutoff(self, row: int, first: Case, case: Case) -> None:
        """A forecast of unknown age would carry what was known at a question's last cutoff back to its first."""
        if case is not first:
            rows = self.file.rows
            message = (
                f'"{rows.ids[row]}" has several cutoffs, as in "{first.id}" and "{case.id}", and this row has no '
                "made_at. Give that and pass --aggregate, or name one case, or one --split."
            )
            raise InputError(message).at(rows.table.place(row, "id"))

    def _commit(self, tx: Transaction, run: RunOnSplit, to_commit: list[_ToCommit]) -> None:
        table = self.file.table
        late_before = len(run.made_late)
        for case, given, reported in self.session.workspace.tracked("Committing", to_commit, len(to_commit)):
            for failure in reported.failures:
                recording.record_attempt(tx, run, case, failure, self.redactor)
            if given is None:
                self.counts["failed"] += 1
                continue
            if why := _why_skipped(run, case, given.prediction.value):
                self.counts[why] += 1
                continue
            try:
                if problem := why_it_cannot_be_public(case, given.prediction.value, self.redactor):
                    raise Unrecordable(f"{problem}.")
                given.prediction.model = reported.model
                prediction = redacted_prediction(run, case, given.prediction, self.redactor)
                transcript = recording.store_transcript(tx, reported.transcript, self.redactor)
                recording.commit(tx, run, case, prediction, reported.usage, transcript)
            except Unrecordable as error:
                field = "cites" if error.field[:1] == ("cites",) else self.file.field_of(case.spec, given.row)
                table.invalid.reject(given.rows, error.at(table.place(given.row, field)))
            except LedgerError as error:
                raise error.at(table.place(given.row, "id")) from None
            else:
                self.counts["committed"] += 1
                if prediction.interpolated:
                    self.interpolated[case] = prediction.interpolated
        table.invalid.require_valid_rows()
        self.made_late += run.made_late[late_before:]

    def _compare_with_closed(self, to_commit: list[_ToCommit]) -> None:
        """What has changed about an earlier round must not keep this one's predictions out."""
        differing = []
        for case, given, _ in to_commit:
            if given and (why := _why_skipped(case.split.runs[self.request.name], case, given.prediction.value)):
                self.counts[why] += 1
            else:
                differing.append(case.id)
        if differing:
            self.session.notes.warn(
                f"the record stands, but differs from {count(len(differing), 'prediction')} in the file, "
                f"for rounds on which the run is closed: {some(differing)}."
            )

    def _nothing_for(self, split: str) -> InputError:
        if self.aggregator.with_only_late_forecasts:
            return InputError(f'every forecast for split "{split}" was made after its cutoff. Check made_at.')
        if invalid := self.file.table.invalid.count:
            problem = f'no row holds a prediction for split "{split}", and {count(invalid, "row")} cannot be used'
            return InputError(f"{problem}. To see why, drop --skip-invalid.")
        advice = self.file.rows.lost_zero or "Check the ids and --split."
        return InputError(f'no row holds a prediction for split "{split}". {advice[0].upper()}{advice[1:]}')

    def _result(self, split: str, runs: list[RunOnSplit], passed_over: list[str]) -> Result:
        notes = self.session.notes
        self.file.rows.report(self.unknown, self.counts, notes)
        self.file.adjustments.explain(notes)
        for key, why in _WHY_SKIPPED.items():
            if self.counts[key]:
                notes.info(f"Skipped {count(self.counts[key], 'case')} {why}.")
        self.aggregator.explain(notes)
        self._warn_of_lateness(notes)
        if self.interpolated:
            notes.warn(
                f"{describe_interpolation(self.interpolated)}, since the file lacks their levels. "
                "To score only what was given, declare the cases with the levels that the file has."
            )
        if self.reports:
            self.reports.explain(notes)
        if not all(run.is_closed for run in runs):
            notes.info(
                "The run is still open. Add the other predictions. "
                f"If there are none, `ledger close {self.request.name}` leaves their cases unanswered for good."
            )
        return recording.result_of(split, runs, passed_over, self.counts, notes)

    def _warn_of_lateness(self, notes: Notes) -> None:
        if self.made_late:
            notes.warn(
                f"a forecast that was made after the cutoff day counts in {count(len(self.made_late), 'prediction')}: "
                f"{some(self.made_late)}. Its scores will fail `ledger verify`. "
                "To leave such forecasts out, pass --aggregate, under a new run name."
            )


def _why_skipped(run: RunOnSplit, case: Case, prediction: object) -> str | None:
    """A key of `_WHY_SKIPPED`, or None if the prediction is news."""
    if run.predictions.get(case.id) == prediction:
        return "skipped"
    if case.is_voided:
        return "voided"
    return None


def _needs_whole_split(session: Session, request: RunRequest, split: str, cases: int) -> bool:
    """A few rows need only their own cases, unless the split may be given away or the run may now be done."""
    state = session.state
    run = state.run_on(request.name, split)
    has_reveals = any(other.first_reveal_at is not None for other in state.splits.values())
    may_be_given_away = has_reveals or state.created.forked_from is not None
    starts_blind = run is None and not request.unblinded
    if may_be_given_away and (starts_blind or request.primary):
        return True
    if run is not None and run.is_closed:
        return False
    return index.may_finish(session.store, request.name, split, cases)
