"""What to do about a refusal. The rules say only what is wrong; the next step, with its flags, is added here."""

import shlex
from pathlib import Path

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken, Unavailable
from ledger.kernel.events import Writers
from ledger.kernel.state import Split, State
from ledger.scoring.kinds import KINDS

_BY_CODE: dict[str, str] = {
    Code.CASE_REDECLARED: "Use a new id.",
    Code.CUTOFF_NOT_BEFORE_EVENT: "A cutoff is the day of the forecast, so check both days. If outcomes are "
    "reported only some time after `resolves`, say how long, as in --delay 14d.",
    Code.SPLIT_FROZEN: "Choose another --split, or start another ledger with --db.",
    Code.SPLIT_OVERLAP: "Keep a group in splits of one role, and train only on train splits.",
    Code.EVIDENCE_REPLACED: "For another k or recency, start a new set with --name.",
    Code.RUN_CHANGED: "Use a new run name.",
    Code.DUPLICATE_PREDICTION: "Use a new run name.",
    Code.RUN_OPEN: "Repeat its command to finish it. If it cannot finish, --close-runs leaves its other cases "
    "unanswered for good.",
}
_BY_CODE_AND_EVENT: dict[tuple[str, type[ev.Data]], str] = {
    (Code.SPLIT_OVERLAP, ev.Declared): "A group stays in splits of one role. To leave out such cases, pass "
    "--skip-overlap.",
    (Code.UNKNOWN_CASE, ev.Voided): "Check the id. `ledger export cases` lists them.",
    (Code.RUN_CHANGED, ev.Started): "Restore what it began with, or use a new run name.",
    (Code.RUN_CHANGED, ev.Nominated): "Drop --primary. Until the reveal, `ledger register` can name another.",
    (Code.LATE_PREDICTION, ev.Nominated): "Drop --primary.",
    (Code.OUTCOME_REPLACED, ev.Sealed): "To change it, use `ledger correct` after the reveal.",
    (Code.OUTCOME_REPLACED, ev.Revealed): "If the recorded one is wrong, `ledger correct` changes it.",
    (Code.OUTCOME_REPLACED, ev.Corrected): "Reveal it first.",
}


def refusal(finding: Finding, model: type[ev.Data]) -> RuleBroken:
    """Return the error for a rule that an event of this type would break."""
    return _with_advice(finding, _BY_CODE_AND_EVENT.get((finding.code, model)) or _BY_CODE.get(finding.code))


def refusal_of_key(finding: Finding, model: type[ev.Data], path: Path, state: State) -> RuleBroken:
    """Return the error for the key at `path`, which may not write an event of this type."""
    created = state.created
    if model.TYPE.writers is Writers.CUSTODIAN:
        advice = f"Leave outcomes to the custodian's key, {created.custodian}."
    elif model.TYPE.writers is Writers.CREATOR:
        advice = f"Pass the creator's key, {created.creator}, with --key."
    else:
        advice = (
            f"Pass the creator's key, {created.creator}, or a granted one with --key. "
            "If you have neither, ask the creator to run `ledger key grant`."
        )
    return _with_advice(finding, f"That key is {path}. {advice}")


def missing_key(path: Path, state: State) -> Unavailable:
    created = state.created
    needed = f"its creator's key, {created.creator}"
    if created.custodian != created.creator:
        needed += f", or for outcomes its custodian's, {created.custodian}"
    if state.granted:
        needed += ", or a granted one"
    advice = "Restore that file, or name it with --key or $LEDGER_KEY."
    return Unavailable(Code.NO_KEY, f"there is no key at {path}. Writing to this ledger takes {needed}. {advice}")


def void_command(split: Split, run: str) -> str | None:
    """Return the command after which a run can be blind on the rest of a split, or None if it would lose a result."""
    is_untouched = split.runs.keys() <= {run} and split.first_reveal_at is None
    unvoided = [case for case in split.cases if not case.is_voided]
    if is_untouched and 0 < split.given_away_count < len(unvoided):
        return f"`ledger void --given-away --split {shlex.quote(split.name)} --reason TEXT`"
    return None


def refusal_of_event(finding: Finding, data: ev.Data, state: State) -> RuleBroken:
    """As `refusal`, with more exact advice that draws on the event itself."""
    if finding.code is Code.LATE_PREDICTION and isinstance(data, ev.Started):
        advice = "Pass --unblinded to record an exploratory run"
        if command := void_command(state.splits[data.split], data.run):
            advice += f". Or, to go on without those cases for good, first {command}"
        return RuleBroken(finding.code, f"{finding.message}\n{advice}.", finding.cases)
    if finding.code is Code.INVALID_VALUE and isinstance(data, ev.Declared):
        kind = KINDS[data.kind]
        if not kind.case_problem(data, state.plan):
            advice = "Give every case a value in that column, or drop --tag for a built-in tag."
        elif kind.has_range:
            advice = "Give a low, a higher high, and either no levels or ones such as 0.1|0.5|0.9."
        else:
            advice = "Give options as a JSON list or joined by |. Custom cases need `init --custom-metric`."
        return _with_advice(finding, advice)
    return refusal(finding, type(data))


def _with_advice(finding: Finding, advice: str | None) -> RuleBroken:
    message = finding.message if advice is None else f"{finding.message} {advice}"
    return RuleBroken(finding.code, message, finding.cases)
