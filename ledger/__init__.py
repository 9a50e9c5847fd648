"""Backtest prediction agents on a signed, append-only ledger. Start at `Ledger`.

The names in `__all__` and the module `ledger.trl` are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger.api import Ledger
    from ledger.errors import InputError, LedgerError, RuleBroken, Unavailable, Unverified
    from ledger.files.options import Reading
    from ledger.results import Result
    from ledger.running.briefs import Brief, Document
    from ledger.running.predictions import Prediction
    from ledger.running.training import Training
    from ledger.sources.options import Search
    from ledger.verify.policy import Policy
    from ledger.verify.verifier import Verification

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
    "errors": ("InputError", "LedgerError", "RuleBroken", "Unavailable", "Unverified"),
    "api": ("Ledger",),
    "files.options": ("Reading",),
    "sources.options": ("Search",),
    "results": ("Result",),
    "running.briefs": ("Brief", "Document"),
    "running.predictions": ("Prediction",),
    "running.training": ("Training",),
    "verify.policy": ("Policy",),
    "verify.verifier": ("Verification",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ledger.{module}"), name)
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
