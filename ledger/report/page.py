"""One page that needs no network. Its policy forbids every request, and any script but its own."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ledger import __version__, jsontext
from ledger.analysis.leaderboard import GOOD_COVERAGE, TIER_HEADINGS
from ledger.report.cases import case_data
from ledger.report.figures import ENDS, figures_of
from ledger.text import averaging, dollars, metric_label, splits_label, visible
from ledger.verify.replay import Replay
from ledger.verify.verifier import LIMITS, Verification

_DATA = "<data goes here>"  # it can be large, so it does not pass through the template


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _number(value: float | None, form: str = ".4f") -> str:
    return "\N{EN DASH}" if value is None else format(value, form)


def _shown(value: Any) -> Any:
    """By its exact type, since our own markup is a kind of `str` too."""
    return visible(value) if type(value) is str else value


def render(verdict: Verification, replay: Replay | None, name: str) -> Iterable[bytes]:
    """The page, in pieces. With no sound replay it has no figures, since they could not be trusted."""
    data = b""
    if replay:
        # Inside a script element, only "<" could end the data early.
        data = jsontext.dumps(case_data(replay)).replace(b"<", b"\\u003c")
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=_shown, trim_blocks=True)
    environment.filters["number"] = _number
    environment.filters["dollars"] = dollars
    script = _own("cases.js")
    page = environment.from_string(_own("page.html")).render(
        name=name,
        verdict=verdict,
        study=figures_of(replay) if replay else None,
        state=replay.state if replay else None,
        data=Markup(_DATA),
        ends=ENDS,
        averaging=averaging,
        metric_label=metric_label,
        splits_label=splits_label,
        tier_headings=TIER_HEADINGS,
        good_coverage=GOOD_COVERAGE,
        limits=LIMITS,
        version=__version__,
        style=Markup(_own("page.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    before, _, after = page.encode(errors="replace").partition(_DATA.encode())
    return before, data, after
