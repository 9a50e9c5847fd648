"""A verification as a prompt and a notebook show it. No verdict rests on this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger.kernel.errors import Finding
from ledger.kernel.text import count, head_label, html_output, html_table, html_text, listed, visible

if TYPE_CHECKING:
    from ledger.verdict.verifier import Verification

_MOST_FINDINGS = 50


def _about(verdict: "Verification") -> str:
    """What the claims are about, if that is not the whole ledger."""
    named = {"run": verdict.run, "split": verdict.split}
    return " on ".join(f"{noun} {name!r}" for noun, name in named.items() if name is not None)


def in_short(verdict: "Verification") -> str:
    errors = dict.fromkeys(each.code.value for each in verdict.findings if each.severity == "error")
    warnings = [each for each in verdict.findings if each.severity == "warning"]
    proved = [name for name, claim in verdict.claims.items() if claim.status == "proved"]
    parts = ["ok" if verdict.ok else f"FAILED ({listed(errors, 3)})", count(verdict.size, "event")]
    if about := _about(verdict):
        parts.append(f"about {about}")
    parts += [f"proved: {', '.join(proved) or 'nothing'}", count(len(warnings), "warning")]
    return visible(f"<Verification: {'; '.join(parts)}>")


def as_html(verdict: "Verification", limits: str) -> str:
    head = head_label(verdict.origin or "unknown origin", verdict.size, verdict.root or "unknown")
    parts = [f"<p><strong>{'OK' if verdict.ok else 'FAILED'}</strong>: {html_text(head)}</p>"]
    if about := _about(verdict):
        parts.append(f"<p>The claims are about {html_text(about)} alone.</p>")
    if verdict.gate is not None:
        parts.append(f"<p>The gate {'passed' if verdict.gate['passed'] else 'failed'}.</p>")
    if verdict.attestation is not None:
        parts.append(f"<p>The attestation is {'' if verdict.attestation['confirmed'] else 'not '}confirmed.</p>")
    claims = [[name, claim.status, html_text(claim.reason)] for name, claim in verdict.claims.items()]
    parts.append(html_table(claims, ["claim", "status", "reason"]))
    parts += [_findings(verdict.findings), _findings(verdict.caveats), f"<p><small>{html_text(limits)}</small></p>"]
    return html_output(parts)


def _findings(findings: Sequence[Finding]) -> str:
    if not findings:
        return ""
    rows = [[each.severity, each.code.value, html_text(each.message)] for each in findings[:_MOST_FINDINGS]]
    table = html_table(rows, ["severity", "code", "message"])
    if len(findings) > len(rows):
        table += f"<p>And {len(findings) - len(rows):,} more.</p>"
    return table
