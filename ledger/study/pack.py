"""`ledger pack`: an agent as one file, to hand to a referee. No ledger is involved.

The same input gives the same bytes, unless the package index has meanwhile gained a newer version.
"""

from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path

from ledger.agents.base import Failure, config_is_ignored
from ledger.agents.briefs import Brief, with_lookups
from ledger.evidence.kinds import LOOKUP_KINDS, Kinds, Lookup, R
from ledger.kernel.bundles import Bundle, encode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.results import Notes, Result
from ledger.sandbox import bundles, packages
from ledger.sandbox.agent import collect, command_or_code, refusal_after_trial
from ledger.sandbox.bubblewrap import Sandbox, require_tools
from ledger.sandbox.contest import read_entry
from ledger.sandbox.entry_points import entry_point_of
from ledger.sandbox.gateway.case import CaseEnded
from ledger.sandbox.isolated import Isolated, NoCalls
from ledger.sandbox.requirements import declared_packages
from ledger.scoring.kinds import default_kind
from ledger.secrets import detection
from ledger.secrets.agents import secret_in_agent
from ledger.settings.runs import AGENT_TIMEOUT, PackSettings
from ledger.store.output import output_file, refuse_private_output

_SAMPLE_TIMEOUT = 20  # seconds
_SAMPLE = Brief(
    id="sample",
    question="Will it rain in Seattle tomorrow?",
    cutoff=date(2025, 1, 1),
    resolves=date(2025, 1, 2),
    kind=default_kind(has_options=False, has_range=False),
    options=(),
    context={},
    evidence=[],
)


def pack(settings: PackSettings) -> Result:
    output = Path(settings.output)
    refuse_private_output(output)
    collected = collect(command_or_code(settings.agent), settings.include, {})
    if output.exists() and any(path.samefile(output) for path in collected.paths):
        raise InputError(f"{output} is among the agent's own files. Write it to another folder, or include less.")
    bundle = collected.bundle.model_copy(update={"config": settings.config})
    declared = declared_packages(bundle, settings.requirements) or []
    _refuse_a_secret(bundle, collected.paths)
    pinned = packages.pin(declared, shares_our_process=bundle.is_a_function)
    bundle = bundle.model_copy(update={"packages": pinned})

    notes = Notes()
    try:
        _try_in_the_sandbox(bundle, notes)
        was_tried = True
    except Unavailable as error:
        if error.code != Code.NO_SANDBOX:
            raise
        notes.warn(f"the agent was packed without being tried, since {error.message}")
        was_tried = False

    stored = encode_bundle(bundle)
    with output_file(output, lambda path: read_entry(path) is not None, force=settings.force) as draft:
        draft.write_bytes(stored)
    details = {"output": str(output), "sha256": bundles.pins_of_entry(stored, ()).bundle, "tried": was_tried}
    return Result({"files": len(bundle.files), "packages": len(pinned.pins)}, details=details, notes=notes.texts())


def _refuse_a_secret(bundle: Bundle, paths: list[Path]) -> None:
    stored = encode_bundle(bundle)
    known = detection.within_reach(*{path.parent for path in paths})
    if problem := secret_in_agent(bundles.pins_of_entry(stored, ()), stored, known):
        advice = "Take it out: the referee's gateway gives the agent its key. If it is no secret, give it another name."
        raise InputError(f"{problem}, which the referee would get. {advice}")


def _try_in_the_sandbox(bundle: Bundle, notes: Notes) -> None:
    """Load the agent, and ask it a sample case. A contest's cases may be of another kind, so that may fail."""
    require_tools()
    assert bundle.packages is not None
    entry_point = entry_point_of(bundle)
    with ExitStack() as stack:
        sandbox = Sandbox(bundle, {}, None, stack, packages.install(bundle.packages.pins), has_memory=True)
        loading = stack.enter_context(closing(Isolated(entry_point, bundle.config, sandbox, AGENT_TIMEOUT)))
        loaded = loading.trial(can_search=True)
        if isinstance(loaded, Failure):
            raise refusal_after_trial(loaded)
        if loaded is not None and loaded.ignores_config and bundle.config:
            raise config_is_ignored(loaded.name)

        asking = stack.enter_context(closing(Isolated(entry_point, bundle.config, sandbox, _SAMPLE_TIMEOUT)))
        try:
            attempt = asking.attempt(with_lookups(_SAMPLE.model_copy(), _NothingFound()), NoCalls())
        except CaseEnded:
            notes.info("On a sample case it got as far as a model call, which was not sent. What follows is not tried.")
            return
    if not isinstance(attempt, Failure):
        notes.info("It answered a sample case.")
    elif "No module named" in attempt.message:  # which no other case would mend
        raise refusal_after_trial(attempt)
    else:
        notes.warn(f"it failed a sample yes-or-no case, which had no context and no evidence: {attempt.message:.800}")


class _NothingFound:
    """Stands in for whichever sources the referee has."""

    kinds: Kinds = tuple(LOOKUP_KINDS.values())

    def look_up(self, lookup: Lookup[R]) -> R:
        return lookup.kind.result.from_documents([])
