"""Scores and intervals, against scikit-learn, SciPy and statsmodels. Each test imports its own, which is slow."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from ledger.scoring.intervals import Padding, Span, estimate, unpadded
from studies import CASES, CORPUS, PREDICTIONS, Study, case, cli, cli_json, jsonl

pytestmark = pytest.mark.slow


def random_study(seed, size=300, **plan):
    chance, study = np.random.default_rng(seed), Study.init(**plan)
    truth = chance.uniform(0.05, 0.95, size)
    y, cluster = (chance.random(size) < truth).astype(int), chance.integers(0, 40, size)
    study.declare(
        [case(f"c{n}", outcome=y[n], cluster=cluster[n], family=cluster[n] % 4 == 0) for n in range(size)], tag="family"
    )
    runs = {
        name: np.clip(truth + chance.normal(0, noise, size), 0.01, 0.99).round(2)
        for name, noise in zip("abc", (0.1, 0.15, 0.3), strict=True)
    }
    for name, p in runs.items():
        p[p == 0.5] = 0.51
        study.predict(name, [{"id": f"c{n}", "probability": p[n]} for n in range(size)])
    study.reveal()
    return study, y, cluster, runs


def clustered(values, cluster):
    import statsmodels.api as sm

    return sm.OLS(values, np.ones(len(values))).fit(cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True)


def padded(fit, extremes, clusters):
    """The interval and the p-value of a mean, padded by one more case at the least or the greatest of the extremes."""
    from scipy import stats

    mean, share, t = fit.params[0], 1 / (fit.nobs + 1), stats.t(clusters)
    shifts = share * (np.array([np.min(extremes), np.max(extremes)]) - mean)
    means, errors = mean + shifts, np.hypot((1 - share) * fit.bse[0], shifts)
    toward_zero = int(mean < 0)
    statistic = max(0, np.sign(mean) * means[toward_zero] / errors[toward_zero])
    return means + t.ppf([0.025, 0.975]) * errors, 2 * t.sf(statistic)


@pytest.mark.parametrize("seed", range(3))
def test_binary_metrics(seed):
    from sklearn import metrics
    from sklearn.calibration import calibration_curve

    study, y, cluster, runs = random_study(seed)
    p, names = runs["a"], ["brier", "log", "accuracy", "auc", "ece", "decomposition"]
    rows = {row["metric"]: row for row in study.replay(metric=names)["scores"] if row["run"] == "a"}
    observed, forecast = calibration_curve(y, p, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], p))
    share = sizes[sizes > 0] / len(p)
    expected = {
        "brier": metrics.brier_score_loss(y, p),
        "log": metrics.log_loss(y, p),
        "accuracy": metrics.accuracy_score(y, p > 0.5),
        "auc": metrics.roc_auc_score(y, p),
        "ece": share @ abs(observed - forecast),
        "reliability": share @ (observed - forecast) ** 2,
        "resolution": share @ (observed - y.mean()) ** 2,
        "uncertainty": y.var(),
    }
    expected["remainder"] = (
        expected["brier"] - expected["reliability"] + expected["resolution"] - expected["uncertainty"]
    )
    assert {name: row["value"] for name, row in rows.items()} == approx(expected, abs=1e-12)
    assert [name for name, row in rows.items() if not row["exploratory"]] == ["brier"]
    assert rows["brier"]["stderr"] == approx(clustered((p - y) ** 2, cluster).bse[0])


def test_categorical_metrics():
    from sklearn import metrics

    chance, study, options = np.random.default_rng(0), Study.init(metric="log"), ["x", "y", "z"]
    p, y = chance.dirichlet([2, 2, 2], 200), chance.integers(0, 3, 200)
    rows = [
        case(f"c{n}", options=options, outcome=options[y[n]], probabilities=dict(zip(options, p[n], strict=True)))
        for n in range(200)
    ]
    study.declare([*rows, case("binary", outcome=1)])
    study.predict("a", rows)
    study.reveal(close_runs=True)
    found = study.replay(metric=["log", "brier", "accuracy", "auc"])["scores"]
    assert [row["value"] for row in found if row["kind"] == "categorical"] == approx(
        [
            metrics.log_loss(y, p),
            metrics.brier_score_loss(y, p, scale_by_half=False),
            metrics.accuracy_score(y, p.argmax(1)),
            metrics.roc_auc_score(y, p, multi_class="ovr", average="micro"),
        ]
    )
    assert found[0]["value"] == approx(math.log(2))
    with study.refuses("bad-input", "--kind"):
        study.compare()


@pytest.mark.parametrize("seed", range(3))
def test_paired_differences_and_holm(seed):
    from statsmodels.stats.multitest import multipletests

    study, y, cluster, runs = random_study(seed)
    fit = clustered((runs["a"] - y) ** 2 - (runs["b"] - y) ** 2, cluster)
    found = study.compare("a", "b")
    assert found["difference"] == approx(fit.params[0])
    assert found["stderr"] == approx(fit.bse[0])
    plain = unpadded(found | {"value": found["difference"]})
    assert plain["ci"] == approx(fit.conf_int()[0])
    assert plain["p_value"] == approx(fit.pvalues[0])
    gaps = [(runs["a"] - outcome) ** 2 - (runs["b"] - outcome) ** 2 for outcome in (0, 1)]
    interval, p_value = padded(fit, gaps, len(set(cluster)))
    assert found["ci"] == approx(interval)
    assert found["p_value"] == approx(p_value)
    assert abs(found["movers"][0]["difference"]) == approx(abs(fit.model.endog).max())
    board = study.compare()
    assert [pair["p_holm"] for pair in board["pairs"]] == approx(
        multipletests([p["p_value"] for p in board["pairs"]], method="holm")[1]
    )
    leader = board["leaderboard"][0]
    p = runs[leader["run"]]
    interval, _ = padded(clustered((p - y) ** 2, cluster), [p**2, (1 - p) ** 2], len(set(cluster)))
    assert leader["ci"] == approx(interval)
    assert leader["skill"] == approx(1 - leader["value"] / 0.25)


def test_averaging_over_a_tag_is_a_contrast_of_its_means():
    import statsmodels.api as sm

    study, y, cluster, runs = random_study(0, average_over="family")
    design = np.column_stack([cluster % 4 == 0, cluster % 4 != 0]).astype(float)
    fit = sm.OLS((runs["a"] - y) ** 2, design).fit(
        cov_type="cluster", cov_kwds={"groups": cluster, "use_correction": False}
    )
    contrast, groups, row = fit.t_test([0.5, 0.5]), len(set(cluster)), study.replay()["scores"][0]
    assert (row["value"], row["stderr"]) == approx(
        (contrast.effect[0], contrast.sd[0, 0] * math.sqrt(groups / (groups - 1)))
    )


def test_intervals_cover_95_percent_with_correlated_clusters():
    from scipy import stats

    chance, trials = np.random.default_rng(7), 2000
    covered = plain = naive = 0
    for _ in range(trials):
        cluster = np.repeat(np.arange(40), chance.integers(2, 9, 40))
        values = 0.02 + chance.normal(0, 0.1, 40)[cluster] + chance.normal(0, 0.1, len(cluster))
        cases = [SimpleNamespace(cluster=c) for c in cluster.tolist()]
        padding = Padding(extremes=Span(values.min(), values.max()), possible=Span(-1, 1))
        found = estimate(list(zip(cases, values.tolist(), strict=True)), None, padding)
        low, high = found["ci"]
        covered += low <= 0.02 <= high
        low, high = unpadded(found)["ci"]
        plain += low <= 0.02 <= high
        naive += abs(values.mean() - 0.02) <= stats.sem(values, nan_policy="propagate") * 1.97
    print(f"coverage {covered / trials:.4f}; ignoring clusters {naive / trials:.4f}")
    assert 0.93 <= plain / trials <= 0.97
    assert 0.95 <= covered / trials <= 0.98
    assert naive / trials < 0.85


@pytest.mark.parametrize(("missing", "imputed"), [("uniform", 0.25), ("worst", 1)])
def test_accounting_and_the_worst_case(missing, imputed):
    study = Study.init(missing=missing)
    study.declare([*CASES, case("open"), case("early", outcome=1)])
    study.void("early", reason="r")
    study.predict("r", [*PREDICTIONS[:2], PREDICTIONS[3]])
    study.void("D", reason="r")
    study.close("r")
    assert study.replay()["scores"][0]["value"] is None
    study.reveal()
    (row,) = study.score().details["scores"]
    assert row["counts"] == {"declared": 6, "voided": 2, "unresolved": 1, "scored": 3, "answered": 2, "imputed": 1}
    assert row["value"] == approx((0.05 + imputed) / 3)
    assert row["worst_case"] == approx((0.05 + 4) / 6)  # unanswered, unresolved, voided late and voided early


def test_a_sure_and_wrong_answer_is_clipped_and_one_cluster_has_no_error():
    study = Study.init(metric="log")
    study.declare(CASES[:1])
    study.predict("r", [{"id": "A", "probability": 0}])
    study.reveal()
    (row,) = study.compare()["leaderboard"]
    assert (row["value"], row["stderr"], row["ci"]) == (approx(-math.log(1e-6)), None, None)


def test_runs_on_different_cases_are_refused(study):
    study.declare([case("E", outcome=1)], split="round2")
    for run, split in (("a", "test"), ("a", "round2"), ("b", "test")):
        study.run(run, "uniform", split=split)
    study.reveal(split="test")
    assert "different-cases" in cli("compare", "a", "b", status=1).stderr
    assert cli_json("compare", "a", "b", "--split", "test")["p_value"] == 1
    study.declare([case("F")], split="dev")
    cli("replay", "--split", "test", "--split", "dev", status=2)


def test_runs_on_different_evidence_are_refused_unless_that_is_the_experiment(study):
    def agent(brief):
        return 0.5

    study.run("before", agent)
    for name in ("default", "same"):
        study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}", name=name)
        study.run(name, agent, evidence=name)
    study.run("uniform", "uniform")
    study.reveal()
    assert len(study.compare("default", "same", "uniform")["leaderboard"]) == 3
    assert "different-evidence" in cli("compare", "before", "default", status=1).stderr
    assert "before - default" in cli("compare", "before", "default", "--different-evidence").stdout


def test_replay_per_case_as_text(finished):
    text = cli("replay", "--per-case", "--metric", "accuracy").stdout
    assert ("accuracy (exploratory)" in text, "0.875000" in text, text.count("answered")) == (True, True, 5)


@pytest.mark.parametrize("plan", [{}, {"average_over": "family"}])
def test_every_pair_on_a_board_is_as_if_the_two_were_compared_alone(plan):
    """Among the runs are twins, one that differs from them by rounding alone, and one with unanswered cases."""
    from statsmodels.stats.multitest import multipletests

    chance, study = np.random.default_rng(5), Study.init(**plan)
    rows = [case(f"c{n}", outcome=chance.integers(2), cluster=n // 3, family=n % 5 == 0) for n in range(90)]
    study.declare(rows, tag="family")
    p = chance.uniform(0.01, 0.5, 90)
    runs = {"a": p, "twin": p, "rounded": 1 - (1 - p), "near": p + 1e-5, "other": chance.random(90), "part": p[:60]}
    for name, forecasts in runs.items():
        study.predict(name, [{"id": f"c{n}", "probability": each} for n, each in enumerate(forecasts)])
    study.void(["c7"], reason="ill-posed")
    study.reveal(close_runs=True)

    pairs = study.compare()["pairs"]
    assert len(pairs) == 15
    for pair in pairs:
        alone = study.compare(pair["a"], pair["b"])
        for key in ("difference", "stderr", "ci", "p_value", "n", "clusters"):
            assert pair[key] == approx(alone[key], rel=1e-7, abs=0), (pair, key)
    adjusted = multipletests([pair["p_value"] for pair in pairs], method="holm")[1]
    assert [pair["p_holm"] for pair in pairs] == approx(adjusted)
