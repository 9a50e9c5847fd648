"""Backtest prediction agents on a signed, append-only ledger. Start at `Ledger`.

The names in `__all__` and the module `ledger.trl` are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger.api import Ledger
    from ledger.errors import InputError, LedgerError, RuleBroken, Unavailable, Unverified
    from ledger.files.options import Reading
    from ledger.sources.options import Search
    from ledger.workflow.briefs import Brief, Document, Prediction
    from ledger.workflow.policy import Policy
    from ledger.workflow.result import Result
    from ledger.workflow.training import Training
    from ledger.workflow.verifier import Verification

__version__ = "0.1.0"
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

# Loaded on first use, so that `ledger --help` and the verifier's second process start quickly.
_HOMES = {
    "errors": ("InputError", "LedgerError", "RuleBroken", "Unavailable", "Unverified"),
    "api": ("Ledger",),
    "files.options": ("Reading",),
    "sources.options": ("Search",),
    "workflow.briefs": ("Brief", "Document", "Prediction"),
    "workflow.policy": ("Policy",),
    "workflow.result": ("Result",),
    "workflow.training": ("Training",),
    "workflow.verifier": ("Verification",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ledger.{module}"), name)
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
