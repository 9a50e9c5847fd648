"""One rollout in training: a brief with its own budget of lookups, and one reward."""

from typing import TYPE_CHECKING, Any, Self

from ledger.agents.answers import attempt_with, read_reports
from ledger.agents.base import Transcript
from ledger.agents.briefs import Brief, offered_kinds, with_lookups
from ledger.evidence.kinds import Kinds, Lookup, R
from ledger.kernel.errors import InputError

if TYPE_CHECKING:
    from ledger.runner.training import Training

_HAS_ENDED = "this episode has ended. Start another with training.episode(case)."


class Episode:
    """One rollout on one case, made by `Training.episode`. It ends with its reward, or with its `with` block."""

    def __init__(self, training: "Training", brief: Brief, lookups: list[int]) -> None:
        self.brief = brief
        self.lookups = lookups  # the events of those that the brief has been served so far
        self._training = training
        self._has_ended = False

    def reward(self, prediction: Any, *, transcript: Any = None) -> float:
        """Commit the prediction with the episode's lookups and its transcript, and only then return its reward.

        The transcript is any JSON, such as a list of messages. By default it is the prediction's own `transcript`.
        """
        return self._training.reward([self], [prediction], transcripts=[transcript])[0]

    def transcript_of(self, prediction: Any, given: Any) -> Transcript:
        if given is None:
            return attempt_with(self.brief, prediction).transcript
        return read_reports({"transcript": given}).transcript()

    def require_open(self) -> None:
        if self._has_ended:
            raise InputError(_HAS_ENDED)

    def end(self) -> None:
        """A lookup after this would belong to no reward."""
        self._has_ended = True
        with_lookups(self.brief, _Ended(offered_kinds(self.brief)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


class _Ended:
    def __init__(self, kinds: Kinds) -> None:
        self.kinds = kinds

    def look_up(self, lookup: Lookup[R]) -> R:
        raise InputError(_HAS_ENDED)
