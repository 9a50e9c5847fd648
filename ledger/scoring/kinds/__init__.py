"""The kinds of case. All that depends on the kind is in its one object, and no other code branches on it.

base.py says what a kind provides. The kinds are in binary.py, categorical.py, custom.py and numeric.py, and the last
has its forms of prediction in quantiles.py.
"""

from ledger.kernel.fields import KindName
from ledger.scoring.kinds.base import Kind
from ledger.scoring.kinds.binary import Binary
from ledger.scoring.kinds.categorical import Categorical
from ledger.scoring.kinds.custom import Custom
from ledger.scoring.kinds.numeric import Numeric

__all__ = ["KINDS", "Kind", "default_kind"]

KINDS: dict[KindName, Kind] = {kind.name: kind for kind in (Binary(), Categorical(), Custom(), Numeric())}


def default_kind(*, has_options: bool, has_range: bool) -> KindName:
    """Return the kind of a case whose row does not name one."""
    if has_options:
        return "categorical"
    return "numeric" if has_range else "binary"
