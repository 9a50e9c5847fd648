"""Telling whoever declares a file of cases that it gives its own outcomes away, while they can still start anew."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ledger.core import events as ev
from ledger.core.kinds import KINDS
from ledger.core.state import group_name, role_of
from ledger.files.rows import Outcomes
from ledger.results import Notes
from ledger.verify import leaks, numeric_leaks
from ledger.verify.leaks import ShownCell


def warn_of_leaks(notes: Notes, specs: Mapping[int, ev.Declared], outcomes: Outcomes, *, with_tags: bool) -> None:
    """Tags matter where the outcomes are kept from the operator, who can read them in the ledger."""
    columns: dict[str, list[ShownCell]] = defaultdict(list)
    tags: dict[str, list[ShownCell]] = defaultdict(list)
    held_out = []
    with_a_range = []
    for row, spec in specs.items():
        outcome = outcomes.read(row, spec).value
        if outcome is None:
            continue
        group = group_name(spec)
        if role_of(spec.split) == "held-out":
            held_out.append((group, outcome))
        if KINDS[spec.kind].has_range:
            with_a_range.append((spec, outcome))
        for name, value in (spec.context or {}).items():
            columns[name].append(ShownCell(str(value), str(outcome), spec.cluster or group))
        if with_tags:
            for name, value in (spec.tags or {}).items():
                tags[name].append(ShownCell(value, str(outcome), spec.cluster or group))
    numeric = list(numeric_leaks.telling_columns(with_a_range, tags))
    for name in [*_telling(columns), *(name for name in numeric if name not in tags)]:
        notes.warn(f'the shown column "{name}" gives the outcome away. Agents will see it in their briefs.')
    for name in [*_telling(tags), *(name for name in numeric if name in tags)]:
        notes.warn(
            f'the tag "{name}" gives the outcome away, and anyone with this file can read it. Do not hand it on.'
        )
    if leaks.is_sorted_by_outcome(held_out) or numeric_leaks.is_sorted_by_number(with_a_range):
        notes.warn("the rows are grouped by outcome, and their order is public. Shuffle and start anew.")


def _telling(columns: dict[str, list[ShownCell]]) -> Iterator[str]:
    for name, cells in columns.items():
        if leaks.spells_the_outcome(cells) or leaks.stands_for_the_outcome(cells) or leaks.parts_the_outcomes(cells):
            yield name
