"""What a score leaves out, and what else makes it look better than it is.

It is worked out here alone. `verify`, `audit`, `score`, `replay`, `compare` and the report each say what they show,
as a `ScoreSelection`, and render the caveats that come back. A caveat is a warning, or else a note.
"""

from collections.abc import Iterator
from functools import cached_property

from ledger.checks.caveats import bundles, cases, hindsight, ranges, rows, runs, searches, weights
from ledger.checks.caveats.shown import ScoreSelection
from ledger.checks.leaks import Leak, leaks_in
from ledger.kernel.errors import Finding, FindingDict
from ledger.kernel.state import Case, State

__all__ = ["Caveats", "ScoreSelection"]


class Caveats:
    """For one state. A report asks it about each of its leaderboards."""

    def __init__(self, state: State) -> None:
        self.state = state

    @cached_property
    def _leaks(self) -> list[Leak]:
        return leaks_in(self.state)

    @cached_property
    def _duplicates(self) -> list[tuple[Case, Case]]:
        return hindsight.leaking_duplicates(self.state)

    @cached_property
    def _reveals(self) -> hindsight.HeldOutReveals:
        return hindsight.HeldOutReveals(self.state)

    def warnings(self, shown: ScoreSelection) -> Iterator[Finding]:
        state = self.state
        rested_on = shown.splits_rested_on(state)
        yield from cases.voids(state, rested_on)
        yield from cases.corrections(rested_on)
        yield from cases.added_to_the_custodians(rested_on)
        yield from rows.filtered_by_outcome(state, rested_on)
        yield from cases.sealed_though_pending(shown)
        yield from hindsight.outcomes_shown(self._leaks, shown)
        yield from hindsight.duplicates(self._duplicates, shown)
        yield from hindsight.late_training_outcomes(state, shown)
        yield from hindsight.late_forecasts(state, shown)
        yield from ranges.loose(state, shown)
        yield from ranges.extreme_levels(shown)
        yield from weights.thin_strata(shown)
        yield from weights.mixed_groups(shown)
        yield from weights.small_strata(shown)
        yield from weights.groups_across_clusters(shown)
        yield from runs.unrun_splits(state, shown)
        yield from runs.unblinded(shown)
        yield from runs.browsed(state, shown)
        yield from bundles.suspect_bundles(state, shown)
        yield from runs.many(shown)
        yield from searches.mismatched(state, shown)
        yield from runs.capped_scores(state, shown)

    def notes(self, shown: ScoreSelection) -> Iterator[Finding]:
        state = self.state
        yield from weights.averaging(shown)
        yield from weights.repeats(shown)
        yield from ranges.scaling(shown)
        yield from ranges.outside(shown)
        yield from rows.left_out(state, shown.splits)
        yield from cases.given_away(state, shown)
        yield from cases.without_outcome(shown)
        yield from runs.without_answer(shown)
        yield from runs.others(state, shown)
        yield from runs.other_splits(state, shown)
        yield from runs.replaced_primaries(shown)
        yield from runs.misnamed(shown)
        yield from bundles.unreproduced(state, shown)
        yield from runs.partial_base_rates(state, shown)
        yield from hindsight.practice_cases(state, shown)
        if len(state.held_out()) > 1:
            yield from hindsight.later_outcomes_seen(state, self._reveals, shown)
        yield from searches.differing(shown)
        yield from searches.mixed_corpora(search for case in shown.cases for search in case.searches)
        yield from runs.older_formulas(state, shown)

    def listed(self, shown: ScoreSelection) -> list[FindingDict]:
        """All of them, as a command returns them."""
        return [caveat.to_short_dict() for caveat in (*self.warnings(shown), *self.notes(shown))]
