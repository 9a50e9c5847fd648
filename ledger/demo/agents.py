"""Three agents for "will it rain in Seattle tomorrow?". Each works from its brief alone."""

import math
import re

from ledger import Brief, Prediction


def wet_days(brief: Brief) -> list[bool]:
    """Whether each observed day had rain, the latest first."""
    observations = sorted(brief.evidence, key=lambda document: document.id, reverse=True)
    return [not re.search(r"precipitation 0\.0 mm", document.text) for document in observations]


def persistence(brief: Brief) -> float:
    """Is nearly sure that the weather will stay as it was last seen."""
    wet = wet_days(brief)
    if not wet:
        return 0.5
    return 0.9 if wet[0] else 0.1


def recent(brief: Brief) -> float:
    """The share of recent days that were wet, drawn towards a half."""
    wet = wet_days(brief)
    return (sum(wet) + 1) / (len(wet) + 2)


def seasonal(brief: Brief) -> Prediction:
    """Seattle's wet winter and dry summer, nudged by the last few days."""
    day = brief.cutoff.timetuple().tm_yday
    season = 0.43 + 0.22 * math.cos(2 * math.pi * (day - 20) / 365)
    wet = wet_days(brief)
    return Prediction(
        probability=round(0.65 * season + 0.35 * recent(brief), 3),
        rationale=f"The season suggests {season:.0%}, and {sum(wet)} of the last {len(wet)} days were wet.",
        cites=[document.id for document in brief.evidence],
    )
