"""The kinds of case. All that depends on the kind is in its one object, and no other code branches on it."""

from ledger.core.fields import KindName
from ledger.core.kinds.base import Kind
from ledger.core.kinds.binary import Binary
from ledger.core.kinds.categorical import Categorical
from ledger.core.kinds.custom import Custom
from ledger.core.kinds.numeric import Numeric

__all__ = ["KINDS", "Kind", "default_kind"]

KINDS: dict[KindName, Kind] = {kind.name: kind for kind in (Binary(), Categorical(), Custom(), Numeric())}


def default_kind(*, has_options: bool, has_range: bool) -> KindName:
    """The kind of a case whose row does not name one."""
    if has_options:
        return "categorical"
    return "numeric" if has_range else "binary"
