from ledger.files.predictions import Aggregator as Aggregator  # MOVED
from ledger.files.predictions import SourcedPrediction as SourcedPrediction  # MOVED

Given = SourcedPrediction  # MOVED
