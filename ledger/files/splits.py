"""The split of each case in a file: from its column, from --split, or by time."""

from collections import defaultdict
from dataclasses import replace

from ledger.files.table import Table
from ledger.kernel import events as ev
from ledger.kernel.state import group_name, role_of
from ledger.kernel.text import count
from ledger.scoring import cells

_IGNORE_IT = "--map split= to ignore it"


def _by_name(table: Table, specs: dict[int, ev.Declared], named: list[str | None], split: str | None) -> dict[int, str]:
    """By row. `named` is the file's column."""
    if split:
        names = dict.fromkeys(specs, split)
        _require_agreement(table, named, names, f"Pass --where split={split}, or {_IGNORE_IT}")
    else:
        names = {row: named[row] or "test" for row in specs}
        gaps = [row for row in specs if named[row] is None]
        if 0 < len(gaps) < len(specs):
            where = f"{count(len(gaps), 'row')}, first at {table.place(gaps[0], 'split')}"
            table.sheet.notes.warn(f'the split is empty, and so "test", in {where}.')

    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names.values()):
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            problem = f'"{name}" and "{first}" would be two splits. Spell them alike'
        elif role_of(name) != role_of(name.casefold()):
            problem = f'"{name}" would be held out. Write it in lower case'
        else:
            continue
        raise table.fail(next(row for row in names if names[row] == name), "split", problem)
    return names


def _by_time(table: Table, specs: dict[int, ev.Declared], named: list[str | None], day: str) -> dict[int, str]:
    """A group is tested if its cutoffs are all after `day`, and trains if it resolves by then."""
    rows_of_group = defaultdict(list)
    for row, spec in specs.items():
        rows_of_group[group_name(spec)].append(row)
    names: dict[int, str] = {}
    for rows in rows_of_group.values():
        group = [specs[row] for row in rows]
        if all(spec.cutoff > day for spec in group):
            name = "test"
        elif all(spec.resolves is not None and spec.resolves <= day for spec in group):
            name = "train"
        else:
            name = "dev-straddle"
        names |= dict.fromkeys(rows, name)
    _require_agreement(table, named, names, f"Drop --split-at to follow the column, or pass {_IGNORE_IT}")
    if straddling := list(names.values()).count("dev-straddle"):
        table.sheet.notes.info(f'In "dev-straddle": {count(straddling, "case")} in groups that straddle {day}.')
    return names


def _require_agreement(table: Table, named: list[str | None], chosen: dict[int, str], advice: str) -> None:
    for row in sorted(chosen):
        if named[row] not in (None, chosen[row]):
            raise table.fail(row, "split", f'this row is in "{named[row]}", not "{chosen[row]}". {advice}')


def with_splits(
    table: Table, specs: dict[int, ev.Declared], split: str | None, day: str | None
) -> dict[int, ev.Declared]:
    """The same cases, each in its split. `split` is from --split, and `day` from --split-at."""
    named = table.optional("split", cells.label)
    specs = {row: specs[row] for row in table.invalid.others()}
    names = _by_name(table, specs, named, split) if day is None else _by_time(table, specs, named, day)
    return {row: spec if spec.split == names[row] else replace(spec, split=names[row]) for row, spec in specs.items()}
