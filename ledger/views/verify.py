"""`ledger verify`: the trusted code's result, with the checks passed in and an attestation's sentence added.

Keep this module's imports light. It is all of `views` that a plain `ledger verify` needs, besides the wording.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.checks.verification import RegisteredChecks
from ledger.kernel.errors import InputError
from ledger.kernel.replay import Progress, Replay
from ledger.kernel.text import count, listed, visible
from ledger.store.executor import default_executor
from ledger.store.reading import open_store, require_ledger
from ledger.verdict import verifier
from ledger.verdict.policy import Policy
from ledger.verdict.trust import read_trust
from ledger.views.sentence import sentence_of

if TYPE_CHECKING:
    from ledger.settings.checking import VerifySettings
    from ledger.settings.model import Spec
    from ledger.store.workspace import Workspace

LIMITS = (
    "No ledger can prove that nobody looked up a public outcome elsewhere, that a model has not memorised "
    "it, or that no other ledger exists. Without an outside anchor, whoever holds the key can rewrite the "
    "file or cut off its tail."
)


class Verification(verifier.Verification):
    """`ok` means that the verdict is not `fail`."""

    def __repr__(self) -> str:
        codes = dict.fromkeys(reason["code"] for reason in self.verdict["reasons"])
        warnings = [each for each in self.findings if each.severity == "warning"]
        proved = [name for name, claim in self.claims.items() if claim.status == "proved"]
        result = f"{self.verdict['result']} ({listed(codes, 3) or self.verdict['level']})"
        parts = [result, count(self.size, "event")]
        if subject := describe_subject(self):
            parts.append(f"about {subject}")
        parts += [f"proved: {', '.join(proved) or 'nothing'}", count(len(warnings), "warning")]
        return visible(f"<Verification: {'; '.join(parts)}>")

    def _repr_html_(self) -> str:
        from ledger.views.notebook import verification_html  # Jinja is slow to load, and only a notebook asks

        return verification_html(self)


def describe_subject(verification: Verification) -> str:
    """Return what the claims are about, or an empty string if that is the whole ledger."""
    named = {"run": verification.run, "split": verification.split}
    return " on ".join(f"{noun} {name!r}" for noun, name in named.items() if name is not None)


def verify_file(path: Path, policy: Policy, progress: Progress | None = None) -> Verification:
    """Verify without loading the rest of the library. This runs no user's code, and uses no network."""
    if policy.needs_more_than_the_trusted_code:
        raise InputError("ask_witness, remember and reproduce take more than the trusted code. Use Ledger.verify.")
    require_ledger(path)
    with verifier.verifying(
        path,
        policy,
        read_trust(policy),
        RegisteredChecks(),
        scorers={},
        progress=progress,
        open_store=open_store,
        executor=default_executor(),
    ) as result:
        return _for_display(result)


def verify(workspace: "Workspace", settings: "VerifySettings") -> Verification:
    with verifying(workspace, settings.policy, settings.scorers) as (verification, _):
        return verification


@contextmanager
def verifying(
    workspace: "Workspace",
    policy: Policy,
    scorers: Sequence["Spec"],
    *,
    scan_storage: bool = False,
    about_run: str | None = None,
) -> Iterator[tuple[Verification, Replay | None]]:
    """Yield the verification, and the replay if the ledger is sound. The file stays open inside the block."""
    from ledger.study import verify as study  # `verify_file` does without it

    with study.verifying(workspace, policy, scorers, scan_storage=scan_storage, about_run=about_run) as result:
        yield _for_display(result), result.replay


def _for_display(result: verifier.VerifierResult) -> Verification:
    """Copy every field as the trusted code decided it, and add the sentence of a confirmed attestation."""
    values = {field.name: getattr(result.verification, field.name) for field in fields(result.verification)}
    if result.confirmed is not None:
        sentence = sentence_of(result.confirmed, result.verification.verdict)
        values["attestation"] = {**values["attestation"], "sentence": sentence}
    return Verification(**values)
