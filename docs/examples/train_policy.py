"""Train a rain forecaster by policy gradient, from rewards alone, then test it blind.

ledger demo seattle
python train_policy.py seattle
"""

import math
import re
import sys
from pathlib import Path

import numpy as np

from ledger import Brief, Ledger, Search

SETTINGS = {"steps": 300, "cases": 64, "tries": 4, "noise": 0.5, "rate": 2.0, "seed": 0}


def features(brief: Brief) -> list[float]:
    angle = 2 * math.pi * brief.cutoff.timetuple().tm_yday / 365
    wet = [not re.search(r"precipitation 0\.0 mm", document.text) for document in brief.evidence]
    return [1, math.cos(angle), math.sin(angle), 2 * sum(wet) / len(wet) - 1]


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def train(ledger: Ledger) -> np.ndarray:
    """REINFORCE with a Gaussian policy over the logit. Each case's other tries are its baseline."""
    chance = np.random.default_rng(SETTINGS["seed"])
    with ledger.train("reinforce", config=SETTINGS) as training:
        briefs = list(training.briefs())
        ids, inputs = np.array([brief.id for brief in briefs]), np.array([features(brief) for brief in briefs])
        weights = np.zeros(inputs.shape[1])
        for step in range(SETTINGS["steps"]):
            batch = chance.choice(len(briefs), SETTINGS["cases"], replace=False)
            noise = chance.normal(0, SETTINGS["noise"], (len(batch), SETTINGS["tries"]))
            guesses = sigmoid((inputs[batch] @ weights)[:, None] + noise)
            rewards = training.reward(ids[batch].repeat(SETTINGS["tries"]).tolist(), guesses.ravel().tolist())
            rewards = np.reshape(rewards, noise.shape)
            slope = ((rewards - rewards.mean(1, keepdims=True)) * noise).mean(1) / SETTINGS["noise"] ** 2
            weights += SETTINGS["rate"] / (1 + step / 30) * slope @ inputs[batch] / len(batch)
    return weights


def policy(brief: Brief, config: dict) -> float:
    return float(sigmoid(np.dot(features(brief), config["weights"])))


def main(folder: Path) -> None:
    ledger = Ledger.init(folder / "training.db")
    if not ledger.created:
        sys.exit(f"{ledger.path} holds an earlier training. Move it away to train again.")
    ledger.declare(folder / "cases.csv")
    ledger.fetch(Search(f"corpus:{folder / 'corpus.jsonl'}", recency="5d"))
    ledger.reveal(split="train")
    weights = train(ledger)
    ledger.run("policy", policy, config={"weights": weights.tolist()}, trained_by="reinforce", primary=True)
    ledger.run("base-rate", "base-rate")
    ledger.reveal()
    for row in ledger.score().details["scores"]:
        print(f"{row['run']:10} {row['mode']}  Brier {row['value']:.4f}")
    print("verified" if ledger.report(folder / "training.html").ok else "FAILED")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
