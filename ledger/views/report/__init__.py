"""`ledger report`: a study as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ledger.store.output import output_file
from ledger.store.workspace import Workspace
from ledger.usercode.loading import Spec
from ledger.verdict.policy import ALLOW_WITHHELD, Policy
from ledger.views.verify import Verification, verifying


def report(workspace: Workspace, output: Path, policy: Policy, scorers: Sequence[Spec], *, force: bool) -> Verification:
    from ledger.views.report.page import is_a_report, render  # Jinja, NumPy and SciPy are slow to load

    policy = replace(policy, allow=[*policy.allow, ALLOW_WITHHELD])  # the page says so at its top
    with (
        output_file(output, is_a_report, force=force) as draft,
        draft.open("wb") as file,
        verifying(workspace, policy, scorers, scan_storage=True) as (verification, replay),
    ):
        file.writelines(render(verification, replay, policy, workspace.path.name))
    return verification
