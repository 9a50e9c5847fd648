"""Random commands: the ledger always verifies, and replay equals the recorded scores."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from pytest import approx

import independent_verifier
from forgery import tamper
from ledger import InputError, Policy, RuleBroken
from studies import CORPUS, Study, case, jsonl

pytestmark = pytest.mark.slow

NAMES = st.lists(st.integers(0, 7), min_size=1, max_size=4, unique=True)
SPLITS = st.sampled_from(["test", "test", "round2", "train", "dev"])
RUNS = st.sampled_from(["a", "b", "c"])
SHARE = st.sampled_from([0, 1, 0.5, 0.25])


def row(split, n, share):
    """Case n recurs in both held-out splits, and is categorical if n is 0."""
    question = f"{'test' if split == 'round2' else split} {n}"
    fields = case(f"{split}{n}", question=question, family=n % 2, cluster=n % 3, split=split)
    if n:
        return fields | {"outcome": share, "probability": share}
    return fields | {"options": "x|y", "outcome": "xy"[share == 1], "probabilities": {"x": share, "y": 1 - share}}


class Commands(RuleBasedStateMachine):
    scores_compared = 0

    @initialize(missing=st.sampled_from(["uniform", "worst"]), tag=st.sampled_from([None, "family"]))
    def init(self, missing, tag):
        self.folder = Path(tempfile.mkdtemp())
        self.study = Study.init(self.folder / "ledger.db", missing=missing, average_over=tag)
        self.study.declare([row("test", n, n % 2) for n in range(4)])
        self.corpus = jsonl(self.folder / "corpus.jsonl", [document | {"text": "test 1"} for document in CORPUS])

    def teardown(self):
        if hasattr(self, "folder"):
            self.score()  # chance alone seldom brings a history to it
            shutil.rmtree(self.folder)

    def attempt(self, command, twin=True):
        """A writer that finds events by index must decide just as one that reads them all."""
        before = self.study.path.read_bytes()
        twins = [tamper(self.study, "UPDATE events SET topic = NULL", name=self.folder / "twin.db")] * twin
        ends = []
        for study in [self.study, *twins]:
            try:
                ends.append(command(study).to_dict())
            except (RuleBroken, InputError) as error:
                ends.append(error.code)
                assert study is not self.study or study.path.read_bytes() == before
        assert ends[0] == ends[-1]

    @rule(split=SPLITS, names=NAMES, share=SHARE, sealed=st.booleans())
    def declare(self, split, names, share, sealed):
        rows = [row(split, n, share) | ({} if sealed else {"outcome": None}) for n in names]
        self.attempt(lambda s: s.declare(rows))

    @rule(split=SPLITS)
    def fetch(self, split):
        self.attempt(lambda s: s.fetch(f"corpus:{self.corpus}", split=split))

    @rule(run=RUNS, split=SPLITS, names=NAMES, share=SHARE, unblinded=st.booleans(), primary=st.booleans())
    def predict(self, run, split, names, share, unblinded, primary):
        rows = [row(split, n % 4, share) for n in names]
        self.attempt(
            lambda s: s.predict(run, rows, split=split, unblinded=unblinded, primary=primary and not unblinded)
        )

    @rule(
        agent=st.sampled_from(["uniform", "base-rate", "mean:a,uniform"]),
        split=SPLITS,
        limit=st.sampled_from([None, 1]),
    )
    def run(self, agent, split, limit):
        self.attempt(lambda s: s.run(agent, agent, split=split, limit=limit))

    @rule(run=RUNS, abandon=st.sampled_from([False, False, True]))
    def close(self, run, abandon):
        self.attempt(lambda s: s.close(run, abandon=abandon))

    @rule(split=SPLITS, n=st.none() | st.integers(0, 7), share=SHARE, close_runs=st.booleans())
    def reveal(self, split, n, share, close_runs):
        rows = None if n is None else [row(split, n, share)]
        self.attempt(lambda s: s.reveal(rows, split=split, close_runs=close_runs), twin=False)

    @rule(split=SPLITS, n=st.integers(0, 4), given_away=st.booleans())
    def void(self, split, n, given_away):
        self.attempt(
            lambda s: s.void([] if given_away else [f"{split}{n}"], reason="r", given_away=given_away, split=split)
        )

    @rule(split=SPLITS, n=st.integers(0, 4), share=SHARE, withdraw=st.booleans())
    def correct(self, split, n, share, withdraw):
        self.attempt(lambda s: s.correct([row(split, n, share) | ({"outcome": None} if withdraw else {})], reason="r"))

    @rule()
    def score(self):
        self.study.score()
        recorded = {(d["run"], d["split"], d["kind"]): d for d in self.study.data("score.computed")}
        replayed = self.study.replay()["scores"]
        assert len(replayed) == len(recorded)
        for found in replayed:
            Commands.scores_compared += 1
            assert recorded[found["run"], found["split"], found["kind"]].items() <= found.items()
            assert not found["exploratory"]
            counts = found["counts"]
            assert (
                counts["declared"] == counts["voided"] + counts["unresolved"] + counts["answered"] + counts["imputed"]
            )
        expected = {"{run} {split} {kind}".format(**r): approx(r["value"]) for r in replayed if r["value"] is not None}
        assert independent_verifier.verify(self.study.path) == {"integrity": True, "order": True, "brier": expected}

    @invariant()
    def verifies(self):
        """The record is sound. Whether a score stands after random voids and reveals is another matter."""
        assert self.study.codes(Policy(integrity_only=True)) == []


@pytest.mark.parametrize("histories", [12, pytest.param(40, marks=pytest.mark.long)])
def test_random_commands(histories):
    seeded = settings(
        max_examples=histories,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        phases=[Phase.generate],  # to shrink a history takes minutes
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    before = Commands.scores_compared
    run_state_machine_as_test(Commands, settings=seeded)
    assert Commands.scores_compared > before, "no history came to a score"
