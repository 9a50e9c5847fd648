"""A copy of a ledger that can be handed on, though its evidence cannot."""

from collections import Counter
from pathlib import Path

from ledger.codes import Code
from ledger.core import events as ev
from ledger.errors import RuleBroken, Unavailable
from ledger.log.check import CheckedLog, check
from ledger.log.store import Store
from ledger.results import Notes, Result
from ledger.study.checking import require_every_blob, sound_replay
from ledger.study.exposure import Exposure, LeakInEvent, exposure_of
from ledger.study.quotes import AT_LENGTH, SHORTEST
from ledger.text import count, some
from ledger.verify.replay import REFERENCES, Replay, what_is_withheld
from ledger.writer.copying import write_published_copy
from ledger.writer.output import origin_of_a_published_copy, output_file, refuse_a_private_output
from ledger.writer.workspace import Workspace

_STAYS_PUBLIC = (
    "All else stays public: questions and their columns, revealed outcomes, predictions, other rationales, queries, "
    "document ids, and agents' bundles, prompts and config."
)
_MOST_NAMED = 10


def publish(workspace: Workspace, output: Path, *, force: bool) -> Result:
    refuse_a_private_output(output, is_a_copy=True)  # before the replay and the scan, which are slow
    with sound_replay(workspace) as source:
        require_every_blob(source, "Publishing")
        exposure = exposure_of(workspace, source)

        def is_an_earlier_copy(path: Path) -> bool:
            return origin_of_a_published_copy(path) == source.head.origin

        if exposure.leaks and not force:
            raise _would_leak(exposure.leaks, output, replaces=output.exists() and not is_an_earlier_copy(output))
        with output_file(output, is_an_earlier_copy, force=force, is_a_copy=True) as draft:
            write_published_copy(workspace, source, draft, exposure.public_rationales)
            copy = _checked(draft, source)

    by_field = Counter(copy.withheld.values())
    counts = {what.replace(" ", "_"): by_field[field] for field, what in ev.WITHHOLDABLE.items()}
    counts |= {
        "withheld": len(copy.withheld),
        "withheld_rationales": counts["rationales"],
        "rationales": exposure.rationales,
        "quoting_rationales": len(exposure.quoting_rationales),
    }
    cases = {
        "quoting_rationales": list(dict.fromkeys(exposure.quoting_rationales.values())),
        "quoting_elsewhere": list(exposure.quoting_elsewhere),
    }
    details = {"output": str(output), **source.head.to_dict(), "quoting_runs": list(exposure.quoting_runs)}
    return Result(counts, cases, details, _notes(copy, exposure).texts())


def _would_leak(leaks: list[LeakInEvent], output: Path, *, replaces: bool) -> RuleBroken:
    advice = "If each may be public, as a key may once it is revoked, pass --force"
    if replaces:
        advice += f", with another path than {output}, which that would replace"
    look = f"No copy can withhold an event. `ledger log --json --start {leaks[0].seq}` prints them."
    return RuleBroken(Code.WOULD_LEAK, f"{_leaks_in_words(leaks)} {look} {advice}.")


def _leaks_in_words(leaks: list[LeakInEvent]) -> str:
    named = "; ".join(f"event {leak.seq} ({leak.type}) holds {leak.what}" for leak in leaks[:_MOST_NAMED])
    return f"{named}; and {len(leaks) - _MOST_NAMED:,} more." if len(leaks) > _MOST_NAMED else f"{named}."


def _checked(draft: Path, source: Replay) -> CheckedLog:
    """The rows were read a second time to be copied, so the copy is held against what was verified."""
    with Store(draft) as store:
        log = check(store, store.snapshot(), REFERENCES, CheckedLog())
    if log.findings or log.root != source.head.root:
        raise Unavailable(Code.BUSY, f"{source.store.path} was replaced while it was being copied. Repeat the command.")
    return log


def _notes(copy: CheckedLog, exposure: Exposure) -> Notes:
    notes = Notes()
    if copy.withheld:
        notes.info(f"It withholds {what_is_withheld(copy)}. To check it, an auditor passes `--allow withheld`.")
    else:
        notes.info("Nothing is withheld, since the ledger has no evidence texts, transcripts or failures' messages.")
    notes.info(_STAYS_PUBLIC)
    if exposure.rationales:
        notes.info(
            f"{len(exposure.quoting_rationales):,} of {count(exposure.rationales, 'rationale')} quote the evidence "
            f"({AT_LENGTH} words in a row, or all of a title or text with {SHORTEST} or more)."
        )
    if exposure.leaks:
        notes.warn(f"the copy is public as it stands: {_leaks_in_words(exposure.leaks)}")
    if cases := exposure.quoting_in_events:
        notes.warn(f"rationales from before format 3 cannot be withheld, and quote the evidence, for {some(cases)}.")
    if cases := exposure.quoting_elsewhere:
        notes.warn(
            f"a question, a query or another field of an event quotes the evidence, "
            f"for {count(len(cases), 'case')}: {some(cases)}."
        )
    return notes
