"""What to do about a refusal. The rules say only what is wrong; the next step, with its flags, is added here."""

from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.events import Writers
from ledger.core.kinds import KINDS
from ledger.core.state import State
from ledger.errors import Finding, RuleBroken

_BY_CODE = {
    Code.CASE_REDECLARED: "Use a new id.",
    Code.CUTOFF_NOT_BEFORE_EVENT: "Use an earlier cutoff.",
    Code.SPLIT_FROZEN: "Choose another --split.",
    Code.SPLIT_OVERLAP: "Keep a group in splits of one role, and train only on train splits.",
    Code.EVIDENCE_REPLACED: "For another k or recency, start a new set with --name.",
    Code.RUN_CHANGED: "Use a new run name.",
    Code.DUPLICATE_PREDICTION: "Use a new run name.",
    Code.RUN_OPEN: "Finish or close it, or pass --close-runs.",
}
_BY_CODE_AND_EVENT: dict[tuple[Code, type[ev.Data]], str] = {
    (Code.UNKNOWN_CASE, ev.Voided): "Check the id. `ledger export cases` lists them.",
    (Code.RUN_CHANGED, ev.Started): "Restore what it began with, or use a new run name.",
    (Code.RUN_CHANGED, ev.Nominated): "Drop --primary. If that run is open and cannot finish, `close --abandon` it.",
    (Code.LATE_PREDICTION, ev.Nominated): "Drop --primary.",
    (Code.OUTCOME_REPLACED, ev.Sealed): "To change it, use `ledger correct` after the reveal.",
    (Code.OUTCOME_REPLACED, ev.Revealed): "Use `ledger correct` to change it.",
    (Code.OUTCOME_REPLACED, ev.Corrected): "Reveal it first.",
}
_ASK_FOR_A_GRANT = "Pass a granted key with --key, or ask the creator to run `ledger key grant`."
_BY_WRITERS = {
    Writers.CREATOR: "Pass the creator's key with --key.",
    Writers.CUSTODIAN: "Leave outcomes to the custodian's key.",
    Writers.OPERATORS: _ASK_FOR_A_GRANT,
    Writers.ANY_KEY: _ASK_FOR_A_GRANT,
}


def refusal(finding: Finding, model: type[ev.Data]) -> RuleBroken:
    """The error for a rule that an event of this type would break."""
    return _with_advice(finding, _BY_CODE_AND_EVENT.get((finding.code, model)) or _BY_CODE.get(finding.code))


def refusal_of_key(finding: Finding, model: type[ev.Data]) -> RuleBroken:
    """The error for a key that may not write an event of this type."""
    return _with_advice(finding, _BY_WRITERS[model.TYPE.writers])


def refusal_of_event(finding: Finding, data: ev.Data, state: State) -> RuleBroken:
    """As `refusal`, where the event itself is at hand and can make the advice more exact."""
    if finding.code is Code.LATE_PREDICTION and isinstance(data, ev.Started):
        advice = "Pass --unblinded to record an exploratory run"
        unvoided = [case for case in state.splits[data.split].cases if not case.is_voided]
        if len(finding.cases) < len(unvoided):
            advice += f", or first `ledger void --given-away --split {data.split} --reason TEXT`"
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
