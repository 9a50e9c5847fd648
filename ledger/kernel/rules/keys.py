"""Rules for who may write.

1. Each event type names its `Writers`, in `events.py`: the creator, the custodian, the operators, or any of those.
2. The operators are the creator and the keys that it has granted, and not revoked.
3. Only a grant can be revoked. The creator and the custodian keep their own rights.
"""

from collections import defaultdict

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.events import Writers
from ledger.kernel.identity import actor_of
from ledger.kernel.state import State

_WHO = {
    Writers.CREATOR: "the creator",
    Writers.CUSTODIAN: "the custodian",
    Writers.OPERATORS: "the creator and granted keys",
    Writers.ANY_KEY: "the creator, the custodian and granted keys",
}


def assign_rights(state: State) -> None:
    """Compute each key's rights from the creator, the custodian and the grants in force.

    The custodian is not an operator without a grant, since one prediction by it would lose `custody` permanently.
    """
    rights: dict[str, set[Writers]] = defaultdict(set)
    for key in state.granted:
        rights[key] |= {Writers.OPERATORS, Writers.ANY_KEY}
    rights[state.created.creator] |= {Writers.CREATOR, Writers.OPERATORS, Writers.ANY_KEY}
    rights[state.created.custodian] |= {Writers.CUSTODIAN, Writers.ANY_KEY}
    state.rights = {actor_of(key): frozenset(held) for key, held in rights.items()}
    state.keys |= {actor_of(key): key for key in rights}


def may_write(state: State, actor: str, model: type[ev.Data]) -> bool:
    return model.TYPE.writers in state.rights.get(actor, ())


def not_authorised(actor: str, model: type[ev.Data]) -> Finding:
    message = f"key {actor:.12} may not write {model.TYPE.name}: only {_WHO[model.TYPE.writers]} may."
    return Finding(Code.NOT_AUTHORISED, message)


def granted(state: State, seq: int, data: ev.Granted, broken: list[Finding]) -> None:
    state.granted.add(data.key)
    assign_rights(state)


def revoked(state: State, seq: int, data: ev.Revoked, broken: list[Finding]) -> None:
    if data.key not in state.granted or data.key == state.created.creator:
        raise RuleBroken(Code.NOT_AUTHORISED, "only a grant can be revoked: the creator and custodian never change.")
    state.granted.remove(data.key)
    assign_rights(state)
