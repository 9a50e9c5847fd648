from ledger.files.cases import Cases as Cases  # noqa  # MOVED
from ledger.files.outcomes import GivenOutcome as GivenOutcome  # MOVED
from ledger.files.outcomes import Outcomes as Outcomes  # MOVED
from ledger.files.ids import content_id as content_id  # MOVED
from ledger.files.ids import duplicate_id_error as duplicate_id_error  # MOVED

twice = duplicate_id_error  # MOVED
