"""All that a language model has said about one case, and the transcript from which a resume continues."""

from dataclasses import asdict, dataclass, field, replace
from math import fsum

from ledger.agents.base import Failure, Success, Transcript
from ledger.agents.chat import Completion, Messages
from ledger.kernel.fields import Usage
from ledger.providers.exchanges import ExchangeLog
from ledger.providers.usage import failure_usage, free, total_usage
from ledger.scoring.kinds import Kind
from ledger.secrets.detection import REDACTED
from ledger.secrets.redaction import Redactor, Verbatim
from ledger.store.predictions import CheckedPrediction


@dataclass
class Draft:
    """A sample that is still in progress."""

    searches: int  # that are left
    repairs: int
    turns: Messages = field(default_factory=list)  # after the opening messages
    query: str | None = None  # that the last turn asks for, until its results have been added
    lookup: str | None = None  # the kind of lookup that `query` is for, if it is not a search
    source: str | None = None  # that the model chose for it

    def add(self, role: str, content: str) -> None:
        self.turns.append({"role": role, "content": content})


@dataclass
class Conversation:
    kind: Kind
    samples: list[CheckedPrediction] = field(default_factory=list)
    draft: Draft | None = None
    models: list[str] = field(default_factory=list)
    response_formats: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)  # the other runs on whose replies it rests
    # The rest is about this attempt alone.
    log: ExchangeLog = field(default_factory=lambda: ExchangeLog(Redactor.of_environment()))
    usages: list[Usage | None] = field(default_factory=list)
    note: str | None = None

    def resume_from(self, transcript: Transcript) -> None:
        """Reuse what an earlier, failed attempt paid for. Format 1 has `samples` and `models` alone."""
        for kept in transcript.get("samples", []):
            cites = tuple(kept.get("cites", ()))
            sample = CheckedPrediction(kept[self.kind.field], kept.get("confidence"), kept.get("rationale"), cites)
            sample.interpolated = kept.get("interpolated", 0)
            self.samples.append(sample)
        if "draft" in transcript:
            draft = Draft(**transcript["draft"])
            # A model that is shown its own words redacted may repeat the redaction, and that would be signed.
            if not any(turn["role"] == "assistant" and REDACTED in turn["content"] for turn in draft.turns):
                self.draft = draft
        if self.samples or self.draft:
            self.models += transcript.get("models", [])
            self.response_formats += transcript.get("response_formats", [])
            self.reused += transcript.get("reused", [])

    def add(self, completion: Completion) -> None:
        for exchange in completion.exchanges:
            self.log.add(exchange)
        self.usages += completion.usages
        self.reused += [run for run in self.log.reused_from if run not in self.reused]
        if completion.model is not None and completion.model not in self.models:
            self.models.append(completion.model)
        if completion.response_format and completion.response_format not in self.response_formats:
            self.response_formats.append(completion.response_format)
        if completion.is_fallback_format:
            self.note = f"The server refuses a stricter response format, so {completion.response_format} is used."

    def _transcript(self) -> Transcript:
        """Return a snapshot, which does not change as the conversation continues."""
        samples = []
        for sample in self.samples:
            kept = {
                self.kind.field: Verbatim(sample.value),
                "confidence": sample.confidence,
                "rationale": sample.rationale,
                "cites": list(sample.cites) or None,
                "interpolated": sample.interpolated or None,
            }
            samples.append({name: value for name, value in kept.items() if value is not None})
        transcript: Transcript = {
            "exchanges": Verbatim(list(self.log.entries)),  # the log has redacted the secrets
            "samples": samples,
            "models": list(self.models),
            "response_formats": list(self.response_formats),
        }
        if self.reused:
            transcript["reused"] = Verbatim(list(self.reused))
        if self.draft is not None and self.draft.turns:
            draft = asdict(self.draft)
            for name in ("lookup", "source"):
                if draft[name] is None:  # as in the transcripts of earlier formats
                    del draft[name]
            transcript["draft"] = Verbatim(self.log.redactor.value(draft))
        return transcript

    def failed(self, failure: Failure) -> Failure:
        usage = failure_usage(self.usages)
        return replace(failure, transcript=self._transcript(), usage=usage, answers=len(self.usages))

    def succeeded(self) -> Success:
        prediction = self.samples[0] if len(self.samples) == 1 else _mean_of(self.samples, self.kind)
        prediction.model = ", ".join(self.models) or None
        prediction.meta = {"response_format": ", ".join(self.response_formats)}
        prediction.reused = tuple(self.reused)
        usage = free() if self.reused and not self.usages else total_usage(self.usages)
        return Success(prediction, self._transcript(), usage, len(self.usages), self.note)


def _mean_of(samples: list[CheckedPrediction], kind: Kind) -> CheckedPrediction:
    values = [sample.value for sample in samples]
    confidences = [sample.confidence for sample in samples if sample.confidence is not None]
    return CheckedPrediction(
        kind.mean(values),
        samples=tuple(values),
        interpolated=max(sample.interpolated for sample in samples),
        confidence=fsum(confidences) / len(confidences) if confidences else None,
        rationale="\n\n".join(sample.rationale for sample in samples if sample.rationale) or None,
        cites=tuple(dict.fromkeys(cite for sample in samples for cite in sample.cites)),
    )
