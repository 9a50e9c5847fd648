"""Time series as they stood at each cutoff, from a file that has every release of them."""

from bisect import bisect_right
from datetime import datetime, timedelta
from difflib import get_close_matches

from ledger.evidence.kinds import EVERY_NAME, SERIES, point_as_text
from ledger.evidence.source import Hit, Reply, Request, Source
from ledger.evidence.sources.local import LocalFile, LocalFiles
from ledger.files.loading import expected_names
from ledger.files.series import FIELDS, SeriesFile, read_series
from ledger.kernel.errors import InputError
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.settings.evidence import Search, duration


class _File(LocalFile):
    contents: SeriesFile

    def _read(self) -> str | None:
        self.contents = read_series(self._path, self._reading)
        return self.contents.sha256


class Series(Source):
    """A lookup gives one document, whose index time is that of the last release that went into it.

    A series that had not come out by the cutoff gives none, just as an unknown name does, so neither tells of the
    future.
    """

    kind = SERIES

    def __init__(self, path: str, search: Search, shared: LocalFiles | None) -> None:
        reading = search.reading
        delay = duration(search.delay, "delay")
        expected_names(reading, FIELDS)  # refuses a bad --map or --set, even if the file is never parsed
        self._file = (shared or LocalFiles()).open(_File, path, reading)
        self._path = path
        self._has_projections = search.projections
        self._delay = delay or timedelta()
        # With its delay in its name, a run pins that, and no lookup with another delay stands in for its own.
        self.name = "series" if delay is None else f"series (delay {delay / timedelta(days=1):g}d)"
        self.reading = reading.as_recorded()
        self.corpus = self._file.sha256

    def load(self) -> None:
        self._file.load()
        early = self._file.contents.earliest
        if early is not None and early.lead > self._delay and not self._has_projections:
            raise InputError(
                "this value came out before the date that it is about, so agents would see the future. Check that "
                "`date` and `indexed_at` are not swapped. If releases came later than the file says, pass --delay. "
                "If such values are forecasts or plans, pass --projections."
            ).at(early.place)

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        notes += self._file.contents.notes
        first = min(vintages.released[0] for vintages in self._file.contents.series.values())
        if days and first > self._last_release_by(min(days)):
            notes.warn(f"the first release in {self._path} is on {self._delayed(first)[:10]}, after some cutoffs.")

    def add_notes_on(self, notes: Notes, queries: list[str]) -> None:
        names = self._file.contents.series
        if unknown := [query for query in dict.fromkeys(queries) if query not in names and query != EVERY_NAME]:
            nearest = get_close_matches(unknown[0], names, 3, cutoff=0)
            notes.warn(
                f"{self._path} has no series for {count(len(unknown), 'name')}, such as {some(unknown[:1])}. "
                f"The nearest that it has: {some(nearest)}."
            )

    def look_up(self, request: Request) -> Reply:
        self.load()
        latest = self._last_release_by(request.as_of)
        hit = self._names(latest) if request.query == EVERY_NAME else self._points(request.query, latest)
        return Reply([] if hit is None else [hit])

    def _last_release_by(self, day: str) -> str:
        """Return the latest time in the file that is known by the end of a day."""
        try:
            return f"{(datetime.fromisoformat(f'{day}T23:59:59') - self._delay).isoformat()}Z"
        except OverflowError:  # the delay reaches back past the year 1
            return ""

    def _delayed(self, time: str) -> str:
        return f"{(datetime.fromisoformat(time.removesuffix('Z')) + self._delay).isoformat()}Z"

    def _names(self, latest: str) -> Hit | None:
        known = {name: each.released[0] for name, each in self._file.contents.series.items()}
        known = {name: first for name, first in known.items() if first <= latest}
        if not known:
            return None
        return Hit(EVERY_NAME, "\n".join(sorted(known)), self._delayed(max(known.values())))

    def _points(self, name: str, latest: str) -> Hit | None:
        vintages = self._file.contents.series.get(name)
        if vintages is None:
            return None
        rows = bisect_right(vintages.released, latest)
        standing = dict(zip(vintages.days[:rows], vintages.values, strict=False))  # a later release takes the place
        lines = [point_as_text(day, value) for day, value in sorted(standing.items()) if value is not None]
        if not lines:
            return None
        return Hit(name, "\n".join(lines), self._delayed(vintages.released[rows - 1]))
