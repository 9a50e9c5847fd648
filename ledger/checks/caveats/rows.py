from ledger.checks.cases import describe_rows  # MOVED
from ledger.checks.cases import rows_by_option as rows_by_option  # MOVED

worded = describe_rows  # MOVED
