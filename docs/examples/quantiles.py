"""A custom metric for quantile forecasts, such as {"0.1": 3.0, "0.5": 7.5, "0.9": 12.0}."""

LEVELS = ("0.1", "0.5", "0.9")


def pinball(prediction: dict[str, float], outcome: float) -> float:
    """The mean pinball loss. A forecast that lacks a level raises, and so gets the worst score."""
    errors = {float(level): outcome - prediction[level] for level in LEVELS}
    return sum(max(level * error, (level - 1) * error) for level, error in errors.items()) / len(LEVELS)
