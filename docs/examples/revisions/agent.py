def forecast(brief):
    """The last known week, give or take about a fifth."""
    state = brief.id.partition("-")[0]
    _, last = brief.series(state)[-1]
    return {"quantiles": [last * 0.8, last, last * 1.25]}
