from ledger.files.cleanup import follow_path as follow_path  # MOVED

follow = follow_path  # MOVED
