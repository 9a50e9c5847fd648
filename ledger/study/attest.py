from ledger.views.attest import attest as attest  # MOVED
