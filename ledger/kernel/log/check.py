from ledger.kernel.log.integrity import CheckedLog as CheckedLog  # MOVED
from ledger.kernel.log.integrity import check as check  # MOVED
