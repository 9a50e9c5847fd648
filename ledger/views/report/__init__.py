"""`ledger report`: a study as one self-contained HTML page."""

from dataclasses import replace
from pathlib import Path

from ledger.settings.checking import ReportSettings
from ledger.store.output import output_file
from ledger.store.workspace import Workspace
from ledger.verdict.policy import ALLOW_WITHHELD
from ledger.views.verify import Verification, verifying


def report(workspace: Workspace, settings: ReportSettings) -> Verification:
    from ledger.views.report.page import is_a_report, render  # Jinja, NumPy and SciPy are slow to load

    policy = replace(settings.policy, allow=[*settings.policy.allow, ALLOW_WITHHELD])  # the page says so at its top
    with (
        output_file(Path(settings.output), is_a_report, force=settings.force) as draft,
        draft.open("wb") as file,
        verifying(workspace, policy, settings.scorers, scan_storage=True) as (verification, replay),
    ):
        file.writelines(render(verification, replay, policy, workspace.path.name))
    return verification
