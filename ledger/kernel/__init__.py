"""Events, rules and scores. Nothing here touches a clock, a file or a socket. Part of the trusted base.

A *case* is a question as it stood at a past day, its *cutoff*. It *resolves* on a later day, with an *outcome*. The
outcome is *sealed* (recorded unreadably) by the *custodian*, and later *revealed*. A case can be *voided*, which takes
it out of the scores but not out of the record.

Each case is in one *split*, which is for training, for development or *held out*. It is also in one *group*, with
the cases that would give its outcome away.

A *run* asks one agent about the cases of a split. The agent is given a *brief*: the question, and saved *evidence*
from up to the end of the cutoff day. A run may declare itself *blind*, and the rules then allow it no prediction
after a reveal. It *pins* its agent by recording a name and a hash. A *fork* is a new ledger that inherits another's
cases.

An *event* is an entry in the ledger. Only a few messages use the word for the thing that a case asks about.
"""
