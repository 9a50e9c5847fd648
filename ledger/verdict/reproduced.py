from ledger.verdict.reproduction import Mismatch as Mismatch  # MOVED
from ledger.verdict.reproduction import Reproduction as Reproduction  # MOVED
