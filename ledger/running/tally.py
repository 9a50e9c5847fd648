"""What a command has recorded of a run, and what it tells the user of that."""

from collections import Counter

from ledger.results import Notes
from ledger.running.agent import Attempt, Failure
from ledger.running.redact import Redactor
from ledger.text import count, some


class Tally:
    def __init__(self, notes: Notes) -> None:
        self.committed = 0
        self.causes: dict[str, str] = {}  # of the failures, by case
        self._notes = notes
        self._first_failure: str | None = None
        self._answers_in_failures = 0
        self._unknown_keys: dict[str, None] = {}  # in the order in which they came
        self._said: set[str] = set()

    @property
    def cases(self) -> int:
        return self.committed + len(self.causes)

    def add(self, case: str, attempt: Attempt) -> None:
        if isinstance(attempt, Failure):
            self.causes[case] = attempt.cause
            self._answers_in_failures += attempt.answers
            if self._first_failure is None and attempt.cause != "interrupted":
                self._first_failure = f'"{case}": {attempt.message:.300}'
            return
        self.committed += 1
        self._unknown_keys.update(dict.fromkeys(attempt.unknown_keys))
        if attempt.note is not None and attempt.note not in self._said:
            self._said.add(attempt.note)
            self._notes.info(attempt.note)
            self._notes.announce()

    def warn(self) -> None:
        if self._first_failure is not None:
            causes = ", ".join(f"{number:,} {cause}" for cause, number in Counter(self.causes.values()).most_common())
            self._notes.warn(f"failures were recorded ({causes}). First: {self._first_failure}")
        if self._unknown_keys:
            keys = Redactor.of_environment().text(some(self._unknown_keys, 10))
            self._notes.warn(
                f"the agent's answers have {keys}, kept only in their transcripts. Beside the "
                "prediction, an answer may have confidence, rationale, cites, model (a name), usage (input and output "
                "tokens) and transcript."
            )

    def kept(self) -> str:
        kept = count(self.committed, "prediction")
        if self._answers_in_failures:
            kept += f", and {count(self._answers_in_failures, 'answer')} about cases that are not finished"
        return f"Kept {kept}."
