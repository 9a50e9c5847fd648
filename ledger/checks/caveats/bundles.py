from ledger.checks.agents import cases_named as cases_named  # MOVED
from ledger.checks.agents import texts_of as texts_of  # MOVED
