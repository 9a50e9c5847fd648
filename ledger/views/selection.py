from ledger.verdict.pooling import planned_score as planned_score  # MOVED
