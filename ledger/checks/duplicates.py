"""The check for questions in different splits that say nearly the same thing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.state import Case, State

_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"\w+")
_FILLER = frozenset("a an and at be by do does for going in is it its of on or s shall the there to will".split())
_MONTHS = frozenset(
    "january february march april may june july august september october november december "
    "jan feb mar apr jun jul aug sep sept oct nov dec".split()
)
# In words. A question that is shorter or longer than these must match in every word.
_SHORTEST = 4
_LONGEST = 60
_LONG_ENOUGH_FOR_A_CHANGE = 8  # below this, a word may be added or dropped, but not changed


@check(
    "near-duplicate",
    severity="warning",
    order=80,
    clause="another split has a near-duplicate of {cases}",
)
def duplicate_questions(selection: Selection) -> Iterator[Observation]:
    """Two questions in different splits and groups are nearly the same.

    They have the same numbers and months, and differ by at most one other word. Voiding the one that was revealed first
    does not clear it.
    """
    splits = set(selection.splits)
    pairs = selection.context.once(_leaking_duplicates)
    pairs = [(first, second) for first, second in pairs if first.split in splits or second.split in splits]
    if pairs:
        like, _ = pairs[0]
        problem = f'a near-duplicate question in another split, such as that of "{like.id}"'
        yield from about([(second, second.declared_at) for _, second in pairs], problem)


def _leaking_duplicates(state: State) -> list[tuple[Case, Case]]:
    if len(state.splits) < 2:
        return []
    candidates = [case for case in state.cases.values() if case.is_revealed or not case.is_voided]
    return [(first, second) for first, second in _near_duplicates(candidates) if _can_leak(first, second)]


def _can_leak(one: Case, other: Case) -> bool:
    """Return whether one of two near-duplicates may have given the other away.

    Voiding one of them settles it only if the other was revealed first: the voided one then told nothing new.
    """
    if one.is_voided and other.is_voided:
        return False
    if one.is_voided:
        return not _revealed_before(other, one)
    if other.is_voided:
        return not _revealed_before(one, other)
    return True


def _revealed_before(first: Case, second: Case) -> bool:
    return first.revealed_at is not None and second.revealed_at is not None and first.revealed_at < second.revealed_at


def _near_duplicates(cases: Iterable[Case]) -> list[tuple[Case, Case]]:
    """Return pairs from different splits and groups, in linear time.

    Two questions match if they have the same numbers and months, and their other words, in any order,
    differ by at most one. So a template filled with other dates does not match.
    """
    by_numbers = defaultdict(list)
    for case in cases:
        by_numbers[" ".join(_NUMBER.findall(case.spec.question))].append(case)
    pairs: list[tuple[Case, Case]] = []
    for alike in by_numbers.values():
        if len(alike) > 1 and len({case.split for case in alike}) > 1:
            pairs += _pairs(alike)
    return pairs


def _pairs(cases: list[Case]) -> Iterator[tuple[Case, Case]]:
    """Yield pairs of an earlier case and a later one that is like it.

    Rather than compare every pair, each case is filed under keys: one for its set of words, and one for each set
    that lacks a single word. A key is the sum of the words' hashes, so leaving a word out is a subtraction.
    """
    by_all_words: dict[int, Case] = {}
    by_all_but_one: dict[int, Case] = {}
    for case in cases:
        words = set(_WORD.findall(case.spec.question.casefold())) - _FILLER
        all_words = sum(hash(word) for word in words)
        all_but_one = []
        if _SHORTEST <= len(words) <= _LONGEST:
            all_but_one = [all_words - hash(word) for word in words - _MONTHS if not word.isdigit()]

        alike = [by_all_words.get(all_words)]  # the same words
        alike.append(by_all_but_one.get(all_words))  # this one lacks a word
        alike += [by_all_words.get(key) for key in all_but_one]  # this one adds a word
        if len(words) >= _LONG_ENOUGH_FOR_A_CHANGE:
            alike += [by_all_but_one.get(key) for key in all_but_one]  # one word is changed
        for other in alike:
            if other is not None and other.split is not case.split and other.group is not case.group:
                yield other, case
                break

        by_all_words.setdefault(all_words, case)
        for key in all_but_one:
            by_all_but_one.setdefault(key, case)
