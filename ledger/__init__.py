"""Backtest prediction agents on a signed, append-only ledger. Start at `Ledger`.

The names in `__all__` and the module `ledger.trl` are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger.agents.briefs import Brief, Document
    from ledger.agents.predictions import Prediction
    from ledger.api import Ledger
    from ledger.evidence.options import Search
    from ledger.files.options import Reading
    from ledger.kernel.errors import InputError, LedgerError, RuleBroken, Unavailable, Unverified
    from ledger.results import Result
    from ledger.runner.training import Training
    from ledger.verdict.policy import Policy
    from ledger.verdict.verifier import Verification

__version__ = "0.2.0"
__all__ = [
    "Brief",
    "Document",
    "InputError",
    "Ledger",
    "LedgerError",
    "Policy",
    "Prediction",
    "Reading",
    "Result",
    "RuleBroken",
    "Search",
    "Training",
    "Unavailable",
    "Unverified",
    "Verification",
]

# Loaded on first use, so that `ledger --help` starts quickly and `ledger verify` loads only the trusted base.
_HOMES = {
    "kernel.errors": ("InputError", "LedgerError", "RuleBroken", "Unavailable", "Unverified"),
    "api": ("Ledger",),
    "files.options": ("Reading",),
    "evidence.options": ("Search",),
    "results": ("Result",),
    "agents.briefs": ("Brief", "Document"),
    "agents.predictions": ("Prediction",),
    "runner.training": ("Training",),
    "verdict.policy": ("Policy",),
    "verdict.verifier": ("Verification",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ledger.{module}"), name)
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
