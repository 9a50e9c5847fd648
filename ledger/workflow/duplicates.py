"""Questions in different splits that say nearly the same thing."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ledger.core.state import Case

_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"\w+")
_FILLER = frozenset("a an and at be by do does for going in is it its of on or s shall the there to will".split())
_MONTHS = frozenset(
    "january february march april may june july august september october november december "
    "jan feb mar apr jun jul aug sep sept oct nov dec".split()
)
_LONG = 8  # words, from which one changed word still makes a near-duplicate
_TOO_LONG = 60


def near_duplicates(cases: Iterable[Case]) -> list[tuple[Case, Case]]:
    """Pairs from different splits and groups, in linear time.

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


def _pairs(cases: list[Case]) -> Iterable[tuple[Case, Case]]:
    # A set of words is known by the sum of their hashes, so leaving one out is a subtraction.
    whole: dict[int, Case] = {}
    shortened: dict[int, Case] = {}
    for case in cases:
        words = set(_WORD.findall(case.spec.question.casefold())) - _FILLER
        total = sum(map(hash, words))
        loose = words - _MONTHS if 3 < len(words) <= _TOO_LONG else ()
        shorter = [total - hash(word) for word in loose if not word.isdigit()]
        found = [whole.get(total), shortened.get(total), *map(whole.get, shorter)]
        found += map(shortened.get, shorter if len(words) >= _LONG else ())
        for other in found:
            if other and other.split is not case.split and other.group is not case.group:
                yield other, case
                break
        whole.setdefault(total, case)
        for key in shorter:
            shortened.setdefault(key, case)
