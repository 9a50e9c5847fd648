"""What an import records of the model, usage and transcript that its rows report.

They are read as an agent's own reports are. Beyond that, each answer's usage is counted exactly once in its run:

- A prediction has the usage of all the forecasts that it combines or supersedes.
- An answer that was paid for, but holds no prediction, is a failure.
- An answer is not counted again for a later cutoff of its question, nor when its file is imported again.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from ledger.agents.answers import Reports, read_reports
from ledger.agents.base import Failure, Transcript, browsed
from ledger.files.aggregation import Aggregator, SourcedPrediction
from ledger.files.predictions import Predictions
from ledger.files.reports import ReportRows
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.fields import Usage, digest
from ledger.kernel.state import Case
from ledger.kernel.text import count, some
from ledger.providers.usage import failure_usage, total_usage
from ledger.results import Notes
from ledger.runner.recording import transcript_blob
from ledger.secrets.redaction import Redactor
from ledger.store.case_ids import CaseFinder
from ledger.store.session import Session, decoded

_EXPECTED = {
    "model": "a model's name",
    "usage": 'an object with tokens or a cost, such as {"input": 900, "output": 50}',
}


@dataclass(frozen=True)
class Reported:
    """What to record for one case: its failures, and then the rest with its prediction."""

    failures: list[Failure] = field(default_factory=list)
    has_browsed: bool = False  # then it gets no prediction
    model: str | None = None
    usage: Usage | None = None
    transcript: Transcript = field(default_factory=dict)


NOTHING_REPORTED = Reported()


class _Answer(NamedTuple):
    row: int
    reports: Reports


class ImportedReports:
    """For a session that has its focus, and has not yet added an answer to its transaction."""

    def __init__(
        self,
        session: Session,
        run: str,
        file: Predictions,
        columns: dict[str, list[Any]],
        aggregator: Aggregator,
        redactor: Redactor,
    ) -> None:
        self._session = session
        self._run = run
        self._file = file
        self._aggregator = aggregator
        self._rows = ReportRows(file, columns, counts_repeats=aggregator.is_averaging)
        self._counted = _CountedUsage(session, run, file, redactor)
        self._seen: set[int] = set()
        self._unreadable: dict[str, list[int]] = defaultdict(list)  # rows, by field
        self._browsed: list[str] = []

    def of_case(self, case: Case, rows: list[int], given: SourcedPrediction | None) -> Reported:
        """`given` is the prediction that the aggregator has made of the case's rows."""
        self._seen.update(rows)
        run = self._session.state.run_on(self._run, case.split.name)
        if case.is_voided or (run and case.id in run.predictions):
            return NOTHING_REPORTED
        rows = [row for row in rows if not self._aggregator.leaves_out(row, case.spec)]
        used = [row for row in rows if given and self._holds_a_forecast(row)]
        answers = self._answers(used, case)
        in_vain = self._answers(sorted(set(rows).difference(used)), case)

        if any(each.reports.has_browsed for each in answers + in_vain):
            if run and case.id in run.browsed_at:
                return Reported(has_browsed=True)
            self._browsed.append(case.id)
            every = answers + in_vain
            usage = total_usage(self._counted.count(every, case))
            failure = replace(browsed("its usage"), transcript=_transcript_of(every), usage=usage)
            return Reported([failure], has_browsed=True)

        failures = [] if run and run.is_closed else self._failures(in_vain, case)
        if given is None:
            return Reported(failures)
        usages = self._counted.count(answers, case)
        # Those that were superseded did not lead to it.
        sources = {(self._file.forecasters[row], self._file.made_at[row]) for row in given.rows}
        answers = [
            each for each in answers if (self._file.forecasters[each.row], self._file.made_at[each.row]) in sources
        ]
        models = {each.reports.model for each in answers} - {None}
        return Reported(
            failures,
            model=models.pop() if len(models) == 1 else None,
            # With no usage of its own, the cost of the failures would pass for the case's.
            usage=failure_usage(usages) if failures else total_usage(usages),
            transcript=_transcript_of(answers),
        )

    def _holds_a_forecast(self, row: int) -> bool:
        return row not in self._file.empty_rows and row not in self._file.table.invalid.errors

    def _answers(self, rows: list[int], case: Case) -> list[_Answer]:
        """What cannot be read is left out, and not kept as an agent's is: a column "usage" may hold the outcome."""
        table = self._file.table
        answers = [_Answer(row, read_reports(cells)) for row, cells in self._rows.answers(rows, case.spec)]
        for row, reports in answers:
            for name in reports.unreadable:
                if table.is_explicit(name) and not reports.has_browsed:
                    problem = f"this is not {_EXPECTED[name]}. Fix it, or check the --map or --set of {name}"
                    raise table.error(row, name, problem, Code.INVALID_VALUE)
                self._unreadable[name].append(row)
        return answers

    def _failures(self, answers: list[_Answer], case: Case) -> list[Failure]:
        paid_for = [each for each in answers if each.reports.usage is not None]
        failures = []
        for (row, reports), usage in zip(paid_for, self._counted.count(paid_for, case), strict=True):
            if usage is not _ALREADY_COUNTED:
                message = f"row {self._file.table.sheet.numbers[row]} of the file holds no prediction that can be used"
                failures.append(Failure("invalid", message, reports.transcript(), usage))
        return failures

    def explain(self, notes: Notes) -> None:
        table = self._file.table
        if self._browsed:
            notes.warn(
                f"the usage shows that the model read the live web for {count(len(self._browsed), 'case')}: "
                f"{some(self._browsed)}. Each is recorded as failed, and the run's scores will fail `ledger verify`. "
                "Use a model that does not search, under a new run name."
            )
        for name, rows in self._unreadable.items():
            notes.warn(
                f"left out the {name} of {count(len(set(rows)), 'row')}, since it is not {_EXPECTED[name]}. "
                f"The first: {table.place(rows[0], name)}. To ignore the column, pass --map {name}=."
            )
        if unclear := dict.fromkeys(self._rows.unclear):
            notes.warn(
                f"the cost is unknown for {some(unclear)}, where only some rows of a forecast repeat one usage. "
                "Give a forecast's whole usage in one of its rows, or in all, under a new run name."
            )
        unseen = table.invalid.errors.keys() - self._seen
        if uncounted := [row for row in unseen if read_reports(self._rows.cells_of(row)).usage]:
            notes.warn(f"the run's tokens and cost leave out the usage in {count(len(uncounted), 'invalid row')}.")


def _transcript_of(answers: list[_Answer]) -> Transcript:
    """Several transcripts are numbered, and each follows the name of its model."""
    with_one = [each.reports for each in answers if each.reports.said is not None]
    if len(with_one) == 1:
        return with_one[0].transcript()
    joined = {}
    for number, reports in enumerate(with_one, 1):
        joined[f"answer {number}"] = f"By {reports.model or 'a model that is not named'}."
        joined |= {f"{name} of answer {number}": part for name, part in reports.transcript().items()}
    return joined


_ALREADY_COUNTED = Usage(input=0, output=0, cost=0)


class _CountedUsage:
    """Knows the answers whose usage the run has, from this import or an earlier one."""

    def __init__(self, session: Session, run: str, file: Predictions, redactor: Redactor) -> None:
        self._session = session
        self._run = run
        self._file = file
        self._redactor = redactor
        self._finder = CaseFinder(session.state)
        self._rows: set[int] = set()
        self._covered: dict[str, datetime | None] = {}

    def count(self, answers: list[_Answer], case: Case) -> list[Usage | None]:
        """Return the usage that each answer adds to the run. From now on, none of them adds any."""
        usages = [_ALREADY_COUNTED if self._is_counted(each, case) else each.reports.usage for each in answers]
        self._rows.update(each.row for each in answers)
        return usages

    def _is_counted(self, answer: _Answer, case: Case) -> bool:
        if answer.reports.usage is None:
            return False
        if answer.row in self._rows:
            return True
        made_at = self._file.made_at[answer.row]
        if made_at is None:
            return self._take_failure(answer.reports, [case])
        name = self._file.rows.ids[answer.row]
        covered = self._covered_until(name)
        if covered is not None and made_at <= covered:
            return True
        return self._take_failure(answer.reports, self._finder.named(name))

    def _covered_until(self, name: str) -> datetime | None:
        """Return the time of the question's latest forecast that an earlier import committed, for any cutoff."""
        if name not in self._covered:
            seqs = []
            for case in self._finder.named(name):
                run = self._session.state.run_on(self._run, case.split.name)
                if run and case.id in run.predicted_at:
                    seqs.append(run.predicted_at[case.id])
            times = [datetime.fromisoformat(data.made_at) for data in self._data_at(seqs) if data.made_at]
            self._covered[name] = max(times, default=None)
        return self._covered[name]

    def _take_failure(self, reports: Reports, cases: list[Case]) -> bool:
        """Return whether an earlier import recorded this answer as a failure. A failure stands for one answer only."""
        for case in cases:
            for data in self._failures.get(case.id, ()):
                if data.usage == reports.usage and data.transcript == self._blob_name(reports.transcript()):
                    self._failures[case.id].remove(data)
                    return True
        return False

    def _blob_name(self, transcript: Transcript) -> str | None:
        return digest(transcript_blob(transcript, self._redactor)) if transcript else None

    @cached_property
    def _failures(self) -> dict[str, list[ev.Failed]]:
        run = self._session.state.runs.get(self._run)
        seqs = [seq for part in run.splits.values() for seq in part.other_attempts] if run else []
        failures = defaultdict(list)
        for data in self._data_at(seqs):
            failures[data.case].append(data)
        return failures

    def _data_at(self, seqs: list[int]) -> list[Any]:
        return [event["data"] for _, event in decoded(self._session.store.events_at(sorted(seqs)))]
