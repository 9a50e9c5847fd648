"""Who may write which events."""

from ledger.core import events as ev
from ledger.core.state import State
from ledger.identity import actor_of

_CUSTODY = frozenset({ev.Sealed, ev.Revealed, ev.Corrected, ev.Overridden})
_KEYS = frozenset({ev.Granted, ev.Revoked})
_WORK = frozenset(ev.MODELS.values()) - _CUSTODY - _KEYS
# One prediction by the custodian would undo the custody claim for good, so that takes a grant.
_AGENT_WORK = frozenset({ev.Started, ev.Resumed, ev.Nominated, ev.Committed, ev.Rewarded, ev.Reused})


def assign(state: State) -> None:
    """Work out each key's rights from the creator, the custodian and the grants in force."""
    rights: dict[str, frozenset[type]] = dict.fromkeys(state.granted, _WORK)
    rights[state.created.creator] = _WORK | _KEYS
    custodian = state.created.custodian
    rights[custodian] = rights.get(custodian, _WORK - _AGENT_WORK) | _CUSTODY
    state.allowed = {actor_of(key): models for key, models in rights.items()}
    state.keys |= {actor_of(key): key for key in rights}


def refusal(state: State, actor: str, model: type[ev.Data]) -> str:
    who = f"key {actor:.12} may not write {model.TYPE}"
    if model in _CUSTODY:
        return f"{who}: only the custodian seals, reveals and corrects. Leave outcomes to the custodian's key."
    if model in _KEYS:
        return f"{who}: only the creator grants and revokes. Pass the creator's key with --key."
    return f"{who}. Pass a granted key with --key, or ask the creator to run `ledger key grant`."
