from ledger.checks.evidence import mixed_corpora as mixed_corpora  # MOVED
