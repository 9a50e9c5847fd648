from ledger.verdict.attestation import Confirmation as Confirmation  # MOVED
