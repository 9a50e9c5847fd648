"""The format versions, and every difference between them.

A ledger starts in the format of its event 0. A `ledger.upgraded` event raises the format for the events after it.
`State.format` is the one in force. Each event is judged by the format in force at its place, so that a history that
once verified always does.

A run keeps the pins and briefs of the format in which it started. A score keeps the formulas of the format in which it
was recorded, and a case is reproduced by the format in force at its prediction.

A new field or value always comes with a new format, since an older verifier would otherwise read it as damage.
`ledger.upgraded` itself is unknown to the release of format 1, which therefore stops at it.
"""

OLDEST = 1
NEWEST = 3  # the only one that is written

# Each constant below is the first format in which its comment is true.

# A recorded standard error centres a stratum that has one cluster on the overall mean, not on its own.
LONE_CLUSTER_CENTRED = 2
# A recorded worst case counts every void that gates count, and not only those after the split's first run.
EVERY_LATE_VOID_COUNTED = 2
# Another run can be named primary once the primary one is abandoned.
PRIMARY_REPLACED = 2
# An agent's own search can be saved beside another search for the same query.
OWN_SEARCHES_APART = 2
# A prediction is recorded as it was made. Before, a secret in a custom one was replaced with "[redacted]".
PREDICTIONS_UNREDACTED = 2
# A function's pinned name covers all the plain data that `partial` fixes. Before, it covered only strings and numbers.
ALL_ARGUMENTS_PINNED = 2
# A model's requests are worded as they are today, so that its recorded replies can be served again.
MODELS_REPRODUCIBLE = 2
# The plan can average over a built-in tag, which no case declares.
BUILT_IN_TAGS = 2
# A brief holds only what was fetched. Before, a search by an earlier run's agent stood in for a missing one, and
# "none" was an ordinary evidence set.
BRIEFS_ONLY_FETCHED = 3
# A run pins the other files of an agent that is not sandboxed. Before, it pinned the main one alone.
ALL_FILES_PINNED = 3
# A run pins the options with which its source is read, and they are recorded in one form.
READING_PINNED = 3
# A command that holds a secret is refused. Before, it was pinned with "[redacted]" in place of the secret.
COMMANDS_UNREDACTED = 3
# A recorded worst case counts early voids too. It leaves out only the cases that an earlier reveal gave away.
EARLY_VOIDS_COUNTED = 3
# A sandboxed program's clock shows the cutoff day. Before, it was the real one.
SANDBOX_CLOCK_SET = 3
# A sandboxed function's SDKs are imported before its case's clock, seeds and variables are set. Before, it was after.
SDKS_PRELOADED = 3
# The gateway refuses and answers as it does today. Before, it refused more that is harmless, passed encrypted state
# from anywhere, passed over a lookup's `source` and `k`, and spoke only the revisions of MCP that begin with a
# handshake. A reproduction serves those earlier refusals from the record, and works today's out again.
TODAYS_GATEWAY = 3
# Whatever a model writes inside a tag is a draft, unless the tag names an answer. Before, that held for five tags.
EVERY_TAG_A_DRAFT = 3
# A file's tag -1.0 is declared as -1. This goes by the format of event 0, so that one ledger never has both.
SIGNED_TAGS = 3

# These differences need no constant, since the record itself shows which way applies:
# - In format 1, a transcript's exchange has only `request`, `status` and `response`.
# - Before format 3, an agent's or a server's text is in the event's `rationale`, `message` or `problem`, and no blob.
# - Before format 3, a bundle pins no `packages`, so its agent has those of the Python that runs it. Nor has it a
#   `config`, and no agent is of the kind "bundle".

# The fields that each format adds, by event type. For a new type, that is one of its required fields.
ADDED_FIELDS: dict[int, dict[str, tuple[str, ...]]] = {
    2: {
        "case.declared": ("low", "high", "levels", "file"),  # the first three bring the numeric kind with them
        "prediction.committed": ("quantiles", "made_at"),
        "evidence.fetched": ("corpus", "live"),
        "evidence.reused": ("search",),
        "run.started": ("stored",),  # a rule allows the agent's `bundle` and `mounts` only with `stored`
    },
    3: {
        "case.declared": ("known_on",),
        "prediction.committed": ("rationale_blob", "reused", "memory_from", "memory", "interpolated"),
        "prediction.failed": ("message_blob",),
        "evidence.fetched": ("problem_blob", "lookup", "source_name", "top_k"),
        "evidence.reused": ("lookup",),
        "run.started": ("agent.files", "agent.memory", "version_of", "factors", "entry"),
        "batch.rewarded": ("lookups", "transcript"),
        "analysis.registered": ("run",),
        "study.applied": ("stored",),
    },
}
# The fields that format 2 adds to the `usage` of a prediction or a failure.
USAGE_IN_DETAIL = 2
ADDED_TO_USAGE = ("cached", "reasoning", "cost")
# The values that format 3 adds to the `option` by which rows of a file of cases were left out.
EXCLUSIONS_COUNTED = 3
ADDED_TO_LEFT_OUT = ("due-by", "skip-overlap")
