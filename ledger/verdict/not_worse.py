from ledger.verdict.gate import GateComparison as GateComparison  # MOVED
