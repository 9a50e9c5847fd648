"""Starting, resuming and closing runs, and importing predictions that were made elsewhere."""

import subprocess
from dataclasses import asdict, dataclass, field
from typing import Any

from ledger import __version__, jsontext
from ledger.core import events as ev
from ledger.core import rules, values
from ledger.core.state import Case, Split, Stint
from ledger.errors import InputError, LedgerError, count, some
from ledger.workflow import lookup, redact
from ledger.workflow.inputs import Predictions
from ledger.workflow.lookup import Scope
from ledger.workflow.result import Result, counting
from ledger.workflow.session import Session, Transaction, run_named, split_named
from ledger.workflow.site import Site


@dataclass(frozen=True)
class Entrant:
    """A run as its caller describes it. `meta` is recorded, but may change from one resume to the next."""

    name: str
    agent: ev.Agent
    evidence: str | None = None
    unblinded: bool = False
    primary: bool = False
    meta: dict[str, Any] = field(default_factory=dict)


def pinned_config(config: Any) -> dict[str, Any] | None:
    if config is not None and not isinstance(config, dict):
        raise InputError('the config must be a JSON object, such as {"temperature": 0}.')
    try:
        plain: dict[str, Any] | None = jsontext.plain(config) or None
    except ValueError as error:
        raise InputError(f"the config is not plain JSON: {error}.") from None
    if redact.holds_secret(plain):
        raise InputError("the config is published in the ledger, and holds a secret. Put that in the environment.")
    return plain


def _circumstances(meta: dict[str, Any]) -> dict[str, Any]:
    try:
        commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        commit = b""
    found = {"version": __version__, "git_commit": commit.decode(errors="replace").strip() or None} | meta
    return {name: value for name, value in found.items() if value is not None}


def begin(tx: Transaction, entrant: Entrant, split: Split, mode: ev.Mode | None = None) -> Stint:
    """Start the run on a split, or check that it is the one that started there."""
    tx.require(ev.Started)
    stint = tx.state.stint(entrant.name, split.name)
    if stint:
        rules.check_pins(stint.run, entrant.agent, entrant.evidence)
    else:
        unblinded = entrant.unblinded or (split.exposed and split.role != "held-out")
        tx.add(
            ev.Started,
            run=entrant.name,
            split=split.name,
            mode=mode or ("unblinded" if unblinded else "blind"),
            agent={name: value for name, value in asdict(entrant.agent).items() if value is not None},
            evidence=entrant.evidence,
            meta=_circumstances(entrant.meta),
        )
    return split.stints[entrant.name]


def nominate(tx: Transaction, stint: Stint) -> None:
    tx.add(ev.Nominated, run=stint.run.name, split=stint.split.name)


def resume(tx: Transaction, entrant: Entrant, split: str) -> None:
    tx.add(ev.Resumed, run=entrant.name, split=split, meta=_circumstances(entrant.meta))


def commit(tx: Transaction, stint: Stint, case: Case, fields: dict[str, Any]) -> None:
    if cites := fields.get("cites"):
        fields = fields | {"unseen": stint.not_shown(case, cites) or None}
    tx.add(ev.Committed, case=case.id, run=stint.run.name, **fields)


def close_in(tx: Transaction, stint: Stint, abandon: bool = False) -> int:
    """Close, first recording a failure for each case that has nothing. Returns how many go unanswered."""
    unanswered = [] if stint.mode == "training" else stint.unanswered()
    for case in unanswered:
        if case.id not in stint.failures:
            tx.add(ev.Failed, case=case.id, run=stint.run.name, cause="missing", message="no answer at closing")
    tx.add(ev.Closed, run=stint.run.name, split=stint.split.name, abandoned=abandon or None)
    return len(unanswered)


def describe(stint: Stint, result: Result) -> None:
    result.details = {"run": stint.run.name, "split": stint.split.name, "mode": stint.mode}
    result.details["closed"] = bool(stint.closed)
    if stint.mode == "unblinded":
        result.notes.append("This run is unblinded, and is labelled so wherever it appears.")


def close(site: Site, name: str, split: str | None, abandon: bool) -> Result:
    result = counting("closed", "failed", "skipped")
    with Session(site) as session, session.locked():
        run = run_named(session.state, name)
        if split is not None and split not in run.stints:
            raise InputError(f'run "{name}" has not taken on "{split}", only {some(run.stints, 20)}.')
        splits = [split] if split else [n for n, s in run.stints.items() if not s.closed] or list(run.stints)
        with session.writing(session.focus(Scope(splits=splits, runs=[name]))) as tx:
            tx.require(ev.Closed)
            for stint in (tx.state.runs[name].stints[split] for split in splits):
                if stint.closed and (stint.abandoned or not abandon):
                    result.counts["skipped"] += 1
                    result.notes.append(f"Skipped {stint}: it is already closed.")
                else:
                    result.counts["failed"] += close_in(tx, stint, abandon)
                    result.counts["closed"] += 1
    return result


def predict(site: Site, entrant: Entrant, rows: Predictions, split_name: str | None) -> Result:
    result = counting("committed", "skipped", "voided", "empty", "elsewhere")
    with Session(site) as session, session.locked():
        name = split_named(session.state, split_name).name
        before = session.state.stint(entrant.name, name)
        # The whole split is read only to see that nothing in it is given away, or that the run is done.
        revealed = any(split.first_reveal for split in session.state.splits.values())
        whole = bool(revealed or session.state.created.forked_from) and (
            entrant.primary or not (before or entrant.unblinded)
        )
        if not (before and before.closed):
            whole = whole or lookup.may_finish(session.store, entrant.name, name, len(rows.ids))
        state = session.focus(Scope(cases=rows.ids, splits=[name] * whole, evidence=rows.cites, runs=[entrant.name]))
        with session.writing(state) as tx:
            stint = begin(tx, entrant, state.splits[name])
            if entrant.primary and not stint.nominated:
                nominate(tx, stint)
            _import(tx, stint, rows, result)
            if not (before or stint.answers):
                raise InputError(f'no row holds a prediction for split "{name}". Check the ids and --split.')
            if whole and not stint.closed and not stint.unanswered():
                close_in(tx, stint)
    describe(stint, result)
    for key, what in _SKIPPED.items():
        if result.counts[key]:
            result.notes.append(f"Skipped {count(result.counts[key], 'row')} {what}.")
    if not stint.closed:
        result.notes.append(f"The run is still open. Add the other predictions, or `ledger close {entrant.name}`.")
    return result


_SKIPPED = {
    "skipped": "already committed",
    "voided": "about voided cases",
    "empty": "with no prediction",
    "elsewhere": "about other splits",
}


def _import(tx: Transaction, stint: Stint, rows: Predictions, result: Result) -> None:
    counts = result.counts
    known = rows.known(tx.state, result, "duplicate-prediction")
    for row, case, fields in tx.tracked("Committing", known, len(rows.ids)):
        earlier = stint.answers.get(case.id)
        if case.split is not stint.split:
            if not rows.skip_unknown:
                message = f'"{case.id}" is in split "{case.split.name}". Pass that --split, or --skip-unknown.'
                raise InputError(message, "unknown-case").at(rows.place(row, "id"))
            counts["elsewhere"] += 1
        elif fields is None:
            counts["empty"] += 1
        elif earlier and earlier[1] == fields[values.FIELD_OF[case.spec.kind]]:
            counts["skipped"] += 1
        elif case.voided:
            counts["voided"] += 1
        else:
            try:
                commit(tx, stint, case, fields)
            except LedgerError as error:
                raise error.at(rows.place(row, "id")) from None
            counts["committed"] += 1
