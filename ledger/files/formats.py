from ledger.files.file_types import Input as Input  # MOVED
