"""Rendering the report.

The page needs no network: its content security policy forbids every request, and any other script.
"""

import shlex
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import fields
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment
from markupsafe import Markup

from ledger import __version__
from ledger.kernel.replay import Replay
from ledger.kernel.text import count
from ledger.verdict.names import describe_subset
from ledger.verdict.policy import WAIVER_OPTIONS, Policy
from ledger.verdict.verifier import Verification
from ledger.views import templating
from ledger.views.labels import as_argument, averaging, dollars, metric_label, splits_label
from ledger.views.leaderboard import GOOD_COVERAGE, TIER_HEADINGS, TUNING_REMARK
from ledger.views.report import texts, wording
from ledger.views.report.cases import PageData
from ledger.views.report.figures import figures_of
from ledger.views.verdict import waivers_given, worded
from ledger.views.verify import LIMITS

_DATA = "<data goes here>"  # it can be large, so it does not pass through the template
# They are joined into one script, in this order. Each uses only those before it.
_SCRIPTS = ("elements", "study", "forms", "plot", "charts", "question", "search", "case", "gallery", "list", "address")
# The fields of a policy that `_options_to_repeat` spells out, and one that is no option.
_REPEATED_OR_IDLE = (*WAIVER_OPTIONS, "integrity_only", "settings")


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _environment() -> Environment:
    environment = templating.environment(__package__)
    environment.filters.update(
        count=count,
        coverage=wording.coverage,
        dollars=dollars,
        interval=wording.interval,
        number=wording.number,
        score=wording.score,
    )
    environment.globals.update(
        averaging=averaging,
        describe_subset=describe_subset,
        good_coverage=GOOD_COVERAGE,
        limits=LIMITS,
        metric_label=metric_label,
        splits_label=splits_label,
        texts=texts,
        tier_headings=TIER_HEADINGS,
        tuning_remark=TUNING_REMARK,
        version=__version__,
        wording=wording,
    )
    return environment


def _options_to_repeat(policy: Policy) -> str:
    """Return the options that a reader needs to get the same verdict. Whom to trust is for the reader to supply."""
    words = waivers_given(policy)
    if policy.integrity_only:
        words.append("--integrity-only")
    return shlex.join(words)


def render(verdict: Verification, replay: Replay | None, policy: Policy, name: str) -> Iterator[bytes]:
    """Yield the page in pieces. With no sound replay it has no figures, since they could not be trusted."""
    claims = wording.claims_in_words(policy)
    study = None
    data = None
    if replay:
        study = figures_of(replay, verdict, claims)
        data = PageData(replay, study.boards, verdict.verdict)
    script = '"use strict";\n' + "\n".join(_resource(f"scripts/{each}.js") for each in _SCRIPTS)
    template = _environment().get_template("page.html")
    page = template.render(
        name=name,
        argument=shlex.quote(as_argument(name)),
        options=_options_to_repeat(policy),
        other_options=policy.given(*(each.name for each in fields(policy) if each.name not in _REPEATED_OR_IDLE)),
        verdict=verdict,
        words=worded(verdict.verdict),
        claims_in_words=claims,
        study=study,
        has_scores=study is not None and study.has_scores,
        state=replay.state if replay else None,
        data=Markup(_DATA),
        spending=data.spending if data else {},
        style=Markup(_resource("page.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    before, _, after = page.encode(errors="replace").partition(_DATA.encode())
    yield before
    if data:
        yield from data.pieces()
    yield after


def is_a_report(path: Path) -> bool:
    """Recognise a report by lines that every release has put at its top."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        start = file.read(1000)
    policy = "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-"
    return start.startswith("<!doctype html>") and policy in start and '<meta name="color-scheme"' in start
