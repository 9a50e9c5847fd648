"""Expanding a table with a `matrix` into one table for each combination of its factors."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ledger.kernel.errors import InputError
from ledger.kernel.text import listed
from ledger.secrets.detection import strings_in

MAX_RUNS = 1000
_SLOT = re.compile(r"\{([\w-]+)\}")
_WITH_BRACES_OF_THEIR_OWN = ("config", "set")

Level = str | int | float | bool


class Combination(NamedTuple):
    name: str
    options: dict[str, Any]
    factors: dict[str, str]


def expand(name: str, table: Mapping[str, Any]) -> Iterator[Combination]:
    options = {key: value for key, value in table.items() if key != "matrix"}
    matrix = checked(table.get("matrix", {}))
    _require_fitting_slots(name, options, matrix)
    for levels in product(*matrix.values()):
        chosen = dict(zip(matrix, levels, strict=True))
        factors = {factor: _as_text(level) for factor, level in chosen.items()}
        yield Combination(_filled_text(name, chosen), _filled(options, chosen), factors)


def checked(matrix: object) -> dict[str, list[Level]]:
    example = 'as in matrix = { model = ["small", "large"] }'
    if not isinstance(matrix, dict):
        raise InputError(f"`matrix` must have a list for each factor, {example}.")
    for factor, levels in matrix.items():
        if not isinstance(levels, list) or not levels or not all(isinstance(level, Level) for level in levels):
            raise InputError(f'the factor "{factor}" must be a list of strings, numbers or booleans, {example}.')
        if len({_as_text(level) for level in levels}) < len(levels):
            raise InputError(f'the factor "{factor}" has a value twice. Give each once.')
    if (runs := prod(len(levels) for levels in matrix.values())) > MAX_RUNS:
        raise InputError(f"the matrix makes {runs:,} runs, and the limit is {MAX_RUNS:,}. Give fewer values.")
    return matrix


def _require_fitting_slots(name: str, options: Mapping[str, Any], matrix: Mapping[str, list[Level]]) -> None:
    """Refuse a slot that no factor fills, and a factor that would leave its runs alike."""
    named = _slots_in(name)
    plain = list(_plain_values(options))
    plain = [value for value in plain if not (isinstance(value, str) and value.startswith("cmd:"))]
    if unknown := sorted((named | _slots_in(plain)) - matrix.keys()):
        factors = f"The factors are {listed(matrix, 20)}." if matrix else "Add a `matrix` that has it."
        raise InputError(f"{{{unknown[0]}}} is no factor of this table. {factors}")
    used = _slots_in(list(options.values()))
    for factor, levels in matrix.items():
        if factor not in used:
            raise InputError(
                f'no key uses the factor "{factor}", so its runs would all be alike. '
                f'Put {{{factor}}} in a value, as in evidence = "{{{factor}}}".'
            )
        if factor not in named and len(levels) > 1:
            raise InputError(f"each run needs a name of its own. Put {{{factor}}} in the table's name, inside quotes.")


def _plain_values(table: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the values in which braces can only be slots. A source may have a table of its own."""
    for key, value in table.items():
        if key in _WITH_BRACES_OF_THEIR_OWN:
            continue
        if isinstance(value, dict):
            yield from _plain_values(value)
        else:
            yield value


def _slots_in(value: Any) -> set[str]:
    return {slot for text in strings_in(value) for slot in _SLOT.findall(text)}


def _filled(value: Any, chosen: Mapping[str, Level]) -> Any:
    """A string that is one slot alone becomes the level itself, so that a number stays a number."""
    if isinstance(value, dict):
        return {key: _filled(inner, chosen) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, chosen) for inner in value]
    if not isinstance(value, str):
        return value
    if (slot := _SLOT.fullmatch(value)) and slot[1] in chosen:
        return chosen[slot[1]]
    return _filled_text(value, chosen)


def _filled_text(text: str, chosen: Mapping[str, Level]) -> str:
    return _SLOT.sub(lambda slot: _as_text(chosen[slot[1]]) if slot[1] in chosen else slot[0], text)


def _as_text(level: Level) -> str:
    return str(level).lower() if isinstance(level, bool) else str(level)
