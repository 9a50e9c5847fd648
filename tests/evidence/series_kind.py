"""A second kind of lookup and its source, as they would be in the package. An agent's process imports this too."""

import json
from datetime import date

from ledger.agents.briefs import look_up
from ledger.evidence.kinds import SEARCH, LookupKind, LookupResult
from ledger.evidence.source import Hit, Reply, Source

# Each release of the series "rain": when it came out, the day that it is about, and its value. The cutoff is 1 March.
RELEASES = [
    *((f"2025-02-0{day + 1}T09:00:00Z", f"2025-02-0{day}", float(day)) for day in range(1, 7)),
    ("2025-03-01T23:59:59Z", "2025-02-01", 1.5),
    ("2025-03-02T00:00:00Z", "2025-02-02", 99.0),
]
AT_THE_CUTOFF = [["2025-02-01", 1.5], *([f"2025-02-0{day}", float(day)] for day in range(2, 7))]


class SeriesResult(LookupResult):
    points: list[tuple[date, float]]

    @classmethod
    def from_documents(cls, documents):
        """A later release revises an earlier one."""
        return cls(points=sorted(dict(json.loads(document.text) for document in documents).items()))

    def as_text(self):
        return "\n".join(f"{day}: {value}" for day, value in self.points) or "None."


SERIES = LookupKind(
    name="series",
    result=SeriesResult,
    argument="name",
    description="Get a time series as it stands today.",
    argument_description="The name of the series.",
    action="get a time series",
)


class Archive(Source):
    """A paid source that ignores the cutoff. Any series but "rain" is empty, unless it is in `failing`."""

    name = "archive"
    paid = True

    def __init__(self):
        self.kinds = (SEARCH, SERIES)
        self.failing = set()
        self.is_down = False
        self.asked = []

    def look_up(self, request):
        self.asked.append((request.kind.name, request.query))
        if self.is_down:
            return Reply(problem="HTTP 503", failed=True, is_transient=True)
        if self.asked[-1] in self.failing:
            return Reply(problem="no such table", failed=True)
        if request.kind != SERIES:
            hits = [("article", f"About {request.query}.", "2025-02-20T00:00:00Z")]
        elif request.query == "rain":
            hits = [(f"rain@{time}", json.dumps([day, value]), time) for time, day, value in RELEASES]
        else:
            hits = []
        return self.parse(request, json.dumps(hits).encode())

    def parse(self, request, raw):
        return Reply([Hit(*hit) for hit in json.loads(raw)], raw=raw)


def series(brief, name):
    """What `Brief.series` would be."""
    return look_up(brief, SERIES, name).points


def forecaster(brief):
    """Asks both kinds with one query."""
    seen = {
        "documents": [document.text for document in brief.search("rain")],
        "points": [[day.isoformat(), value] for day, value in series(brief, "rain")],
    }
    return {"probability": seen["points"][0][1] / 10, "transcript": seen}
