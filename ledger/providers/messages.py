from ledger.views.messages import Message as Message  # MOVED
