from ledger.files.cleanup import clean_cell as clean_cell  # MOVED

mended = clean_cell  # MOVED
