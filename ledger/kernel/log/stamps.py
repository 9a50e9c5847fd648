from ledger.kernel.log.timestamps import _StampReply as _StampReply  # MOVED
from ledger.kernel.log.timestamps import decode as decode  # MOVED
from ledger.kernel.log.timestamps import read as read  # MOVED
from ledger.kernel.log.timestamps import roots as roots  # MOVED
from ledger.kernel.log.timestamps import trusted_time as trusted_time  # MOVED
