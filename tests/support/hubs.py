"""A forecast hub's files in their own layout, from the cut of the example hub that has one target and two states."""

from pathlib import Path

import pandas as pd

TARGET = "wk inc flu hosp"
RATE = "wk flu hosp rate"
CATEGORY = "wk flu hosp rate category"
CATEGORIES = {"low": 0.1, "moderate": 0.2, "high": 0.3, "very high": 0.4}


def lay_out(cut):
    """Write `model-output` and `target-data`. The rows for the nation, and for other targets and types, are made up."""
    outputs = pd.concat(pd.read_csv(cut / name, dtype=str) for name in ("quantiles.csv", "samples.csv"))
    for (model, day), real in outputs.groupby(["model_id", "reference_date"]):
        real = real.drop(columns="model_id")
        tasks = real.query("output_type_id == '0.5'")
        parts = [
            real,
            real.query("location == '48'").assign(location="US"),
            tasks.assign(output_type="mean", output_type_id="NA"),
            tasks.assign(target=RATE, output_type="cdf", output_type_id="0.25", value="0.5"),
        ]
        for name, chance in CATEGORIES.items():
            parts.append(tasks.assign(target=CATEGORY, output_type="pmf", output_type_id=name, value=chance))
        Path("model-output", model).mkdir(parents=True, exist_ok=True)
        pd.concat(parts).to_csv(f"model-output/{model}/{day}-{model}.csv", index=False)

    counts = pd.read_csv(cut / "observations.csv", dtype={"location": str}).assign(target=TARGET)
    rates = counts.assign(target=RATE, observation=counts["observation"] / 70)
    Path("target-data").mkdir()
    series = pd.concat([counts, counts.assign(location="01", observation=7), rates])
    series[["target_end_date", "target", "location", "observation"]].to_csv("target-data/time-series.csv", index=False)
