"""Backtest prediction agents on a signed, append-only ledger. Start at `Ledger`.

The names in `__all__` and the module `ledger.trl` are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger.agents.briefs import Brief
    from ledger.agents.predictions import Prediction
    from ledger.api import Ledger
    from ledger.evidence.kinds import Document
    from ledger.kernel.errors import InputError, LedgerError, RuleBroken, Unavailable, Unverified
    from ledger.results import Result
    from ledger.runner.episodes import Episode
    from ledger.runner.training import Training
    from ledger.settings.evidence import Search
    from ledger.settings.files import Reading
    from ledger.verdict.policy import Policy
    from ledger.views.verify import Verification

__version__ = "0.2.0"
__all__ = [
    "Brief",
    "Document",
    "Episode",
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

# Loaded on first use, so that `ledger --help` starts quickly and `ledger verify` loads little but the trusted code.
_HOMES = {
    "kernel.errors": ("InputError", "LedgerError", "RuleBroken", "Unavailable", "Unverified"),
    "api": ("Ledger",),
    "settings.files": ("Reading",),
    "settings.evidence": ("Search",),
    "results": ("Result",),
    "agents.briefs": ("Brief",),
    "evidence.kinds": ("Document",),
    "agents.predictions": ("Prediction",),
    "runner.episodes": ("Episode",),
    "runner.training": ("Training",),
    "verdict.policy": ("Policy",),
    "views.verify": ("Verification",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ledger.{module}"), name)
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
