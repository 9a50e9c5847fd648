"""The claims of docs/proofs.md. A claim is proved only if there was something to check, and it held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ledger import identity
from ledger.core.state import Split, State, Stint
from ledger.errors import Finding, count
from ledger.workflow.anchors import Outside
from ledger.workflow.policy import CLAIMS, Policy
from ledger.workflow.replay import Replay

# Each error fails these claims. Any error that is not `_CONTAINED` leaves the others unproved.
_FAILS = {
    "late-prediction": "order",
    "run-open": "order",
    "unaccounted-case": "accounting",
    "duplicate-prediction": "accounting",
    "late-evidence": "cutoff",
    "score-mismatch": "scores",
    "untrusted-creator": "signer",
    "untrusted-custodian": "custody",
    "checkpoint-mismatch": "anchored",
    "anchor-invalid": "anchored",
}
_CONTAINED = {"late-evidence", "score-mismatch", "unaccounted-case", "untrusted-creator", "untrusted-custodian"}
_OF_THE_RULES = ("order", "accounting", "cutoff", "scores")


@dataclass(frozen=True)
class Claim:
    status: Literal["proved", "failed", "unproved"]
    reason: str


def _proved(reason: str) -> Claim:
    return Claim("proved", reason)


def _unproved(reason: str) -> Claim:
    return Claim("unproved", reason)


def judge(replay: Replay, policy: Policy, outside: Outside, errors: Sequence[Finding]) -> dict[str, Claim]:
    if damage := replay.log.findings or [found for found in errors if found.code == "invalid-event"]:
        claims = dict.fromkeys(CLAIMS, _unproved("the log is not intact"))
        claims["integrity"] = Claim("failed", damage[0].message)
    else:
        judges = _Judges(replay.state, policy, outside)
        claims = {"integrity": _proved(f"{count(replay.head.size, 'event')}: every hash, link, commit and blob")}
        for name in CLAIMS[1:]:
            spoilers = (f for f in errors if f.code not in _CONTAINED or name not in _OF_THE_RULES)
            spoiler = next(spoilers, None)
            test: Callable[[], Claim] = getattr(judges, name)
            claims[name] = _unproved(f"the ledger has an error ({spoiler.code})") if spoiler else test()
    for found in reversed(errors):
        if found.code in _FAILS:
            claims[_FAILS[found.code]] = Claim("failed", found.message)
    return claims


def blind_stints(split: Split) -> list[Stint]:
    return [stint for stint in split.stints.values() if stint.mode == "blind"]


def not_prospective(stint: Stint, outside: Outside) -> str | None:
    """Why a closed run is not known to be earlier than its events."""
    times = [time for size, time in outside.stamps if stint.closed and size > max(stint.closed, stint.nominated)]
    if not times:
        return f"no trusted time stamp covers the close of {stint}" + " and its choice as primary" * bool(
            stint.nominated
        )
    cases = [case for case in stint.split.cases if not case.voided or case.voided_late]
    if not cases:
        return f"{stint} has no cases"
    day = min(times).date().isoformat()
    for case in cases:
        if case.spec.resolves is None:
            return f'case "{case.id}" has no `resolves`'
        first = min([case.spec.resolves, *(o.resolved_on for o in case.outcomes if o.resolved_on)])
        if day >= first:
            return f'{stint} was stamped on {day}, which is not before {first}, the day of "{case.id}"'
    return None


@dataclass
class _Judges:
    state: State
    policy: Policy
    outside: Outside

    def _tested(self) -> list[Split]:
        return [split for split in self.state.held_out() if blind_stints(split)]

    def order(self) -> Claim:
        blind, cases = [stint for stint in self.state.stints() if stint.mode == "blind"], self.state.cases
        checked = sum(bool(cases[name].group.revealed) for stint in blind for name in stint.answers)
        if not checked:
            return _unproved("no blind prediction has a revealed outcome")
        return _proved(f"{count(checked, 'blind prediction')}, each before the recorded reveal")

    def accounting(self) -> Claim:
        closed = sum(bool(stint.closed) and stint.mode != "training" for stint in self.state.stints())
        if not closed:
            return _unproved("no run is closed")
        return _proved(f"{count(closed, 'closed run')}, with every case accounted for")

    def cutoff(self) -> Claim:
        searches = [search for case in self.state.cases.values() for search in case.searches if search.ids]
        if not searches:
            return _unproved("no document was shown")
        if timeless := sum(search.timeless for search in searches):
            return _unproved(f"documents have no index time in {count(timeless, 'search', 'searches')}")
        return _proved(f"{count(len(searches), 'search', 'searches')}, by the index times that the source reported")

    def scores(self) -> Claim:
        if self.state.unreplayed:
            return _unproved(f"pass --scorer FILE.py:{min(self.state.unreplayed)} to replay the user's function")
        if not self.state.replayed:
            return _unproved("no score is recorded")
        return _proved(f"{count(self.state.replayed, 'recorded result')} replayed")

    def complete(self) -> Claim:
        if not (splits := self._tested()):
            return _unproved("no held-out split has a blind run")
        pending = resolved = 0
        for split in splits:
            kinds = split.kinds()
            for stint in split.stints.values():
                if not stint.closed:
                    return _unproved(f"{stint} is open")
                if stint.ranked and not all(map(stint.current, kinds)):
                    return _unproved(f"{stint} has no current score")
            if not any(stint.ranked for stint in blind_stints(split)):
                return _unproved(f'every blind run on "{split.name}" was abandoned')
            if late := sum(case.voided_late for case in split.cases):
                return _unproved(f'"{split.name}" has {count(late, "case")} voided after its first run')
            waiting = [case for case in split.cases if case.outcome is None and not case.voided]
            if due := sum(not case.pending(self.policy.due) for case in waiting):
                return _unproved(f'"{split.name}" has {count(due, "unresolved case")}')
            pending += len(waiting)
            resolved += sum(not case.voided for case in split.cases) - len(waiting)
        if not resolved:
            return _unproved("every held-out case is voided or pending")
        return _proved(f"{count(len(splits), 'held-out split')}" + f", with {pending:,} pending" * bool(pending))

    def signer(self) -> Claim:
        if not self.policy.trust:
            return _unproved("no key was given with --trust")
        return _proved("the creator's key is a trusted one")

    def anchored(self) -> Claim:
        covered, needed = self.outside.covered, self.outside.needed
        if not covered:
            return _unproved("no --checkpoint was given, and no trusted witness has cosigned")
        if covered < needed:
            return _unproved(f"the latest anchor covers {covered:,} of {count(needed, 'event')}")
        return _proved(f"unchanged since the checkpoint of {count(covered, 'event')}")

    def custody(self) -> Claim:
        state = self.state
        if not self.policy.trust_custodian:
            return _unproved("no key was given with --trust-custodian")
        # By halves: a key made of the custodian's and another is no stranger.
        own = set(identity.halves(state.created.custodian))
        if own & set(identity.halves(state.created.creator)):
            return _unproved("the custodian is the creator")
        if any(own & set(identity.halves(state.keys[actor])) for actor in state.predictors):
            return _unproved("the custodian wrote a prediction")
        if state.overrides:
            return _unproved(f"the custodian overrode a fork at event {state.overrides[0][0]}")
        if not (splits := self._tested()):
            return _unproved("no held-out split has a blind run")
        for split in splits:
            for case in split.cases:
                if (case.sealed or case.outcomes) and not 0 < case.sealed < split.first_run:
                    return _unproved(f'"{case.id}" was not sealed before the first run on "{split.name}"')
                if case.sealed and not case.outcomes:
                    return _unproved(f'"{case.id}" is still sealed')
            if not split.first_reveal:
                return _unproved(f'"{split.name}" has not been sealed and revealed')
        cases = [case for split in splits for case in split.cases]
        sealed = sum(bool(case.sealed) for case in cases)
        rest = f"; {len(cases) - sealed:,} more have no outcome" * (sealed < len(cases))
        rest += ". Saved evidence may still tell an outcome" * any(case.searches for case in state.cases.values())
        return _proved(f"a separate custodian sealed and revealed {count(sealed, 'held-out case')}{rest}")

    def prospective(self) -> Claim:
        stints = [stint for stint in self.state.stints() if stint.mode == "blind" and stint.closed]
        if not stints:
            return _unproved("no blind run is closed")
        for stint in stints:
            if reason := not_prospective(stint, self.outside):
                return _unproved(reason)
        witnessed = replace(self.outside, stamps=self.outside.cosigned)
        forkable = any(not_prospective(stint, witnessed) for stint in stints)
        rest = ". With no witness from then, other versions may have been stamped too" * forkable
        return _proved(f"{count(len(stints), 'blind run')} stamped before the declared days of the events{rest}")
