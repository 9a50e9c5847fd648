"""Quick looks at a ledger. They read a few events and do not verify the rest."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ledger import jsontext
from ledger.core.state import Case, State
from ledger.errors import InputError, Unverified
from ledger.log.store import Store
from ledger.workflow.briefs import Brief, brief_of, gaps
from ledger.workflow.lookup import Scope
from ledger.workflow.result import announce
from ledger.workflow.session import Session
from ledger.workflow.site import Site


def case_named(state: State, name: str) -> Case:
    if name not in state.cases:
        raise InputError(f'case "{name}" is not declared. `ledger export cases` lists the ids.', "unknown-case")
    return state.cases[name]


def brief(site: Site, name: str, evidence: str) -> Brief:
    with Session(site, Scope(cases=[name], evidence=True), writable=False, detail=True) as session:
        case = case_named(session.state, name)
        announce(gaps([case], evidence))
        return brief_of(session.store, case, evidence)


def show(site: Site, name: str) -> dict[str, Any]:
    with Session(site, writable=False, detail=True) as session:
        state = session.focus(Scope(cases=[name], seals=True, evidence=True, runs=list(session.state.runs)))
        case = case_named(state, name)
        seqs = [event["seq"] for event in state.history if getattr(event["data"], "case", None) == name]
        events = [jsontext.loads(entry) for rows in session.store.events_at(seqs) for _, entry, _ in rows]
    stints = case.split.stints.values()
    spec = {key: value for key, value in asdict(case.spec).items() if key not in ("case", "meta", "inherited")}
    return {
        "id": name,
        **spec,
        "group": case.group.name,
        "cluster": case.cluster,
        "state": case.progress,
        "outcome": case.outcome,
        "predictions": [
            {"run": stint.run.name, "mode": stint.mode, "seq": answer[0], "prediction": answer[1]}
            for stint in stints
            if (answer := stint.answers.get(name))
        ],
        "events": events,
    }


def entries(site: Site, case: str | None, run: str | None, kind: str | None, start: int) -> Iterator[str]:
    with Store(site.path) as store:
        last = store.snapshot().seq
        for rows in store.events(last, max(0, last + 1 + start) if start < 0 else start):
            for seq, entry, _ in rows:
                try:
                    event = jsontext.loads(entry)
                    found = event["data"].get("case"), event["data"].get("run"), event["type"]
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise Unverified("invalid-event", f"event {seq} is malformed. Run `ledger verify`.") from None
                if all(wanted in (None, value) for wanted, value in zip((case, run, kind), found, strict=True)):
                    yield entry.decode()


def blob(site: Site, name: str) -> bytes:
    with Store(site.path) as store:
        try:
            return store.blob(name)
        except Unverified as error:
            if error.code == "blob-missing":
                raise InputError(f'there is no blob "{name:.64}". Give the whole hash from an event.') from None
            raise
