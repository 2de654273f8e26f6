"""The sandwich's intervals: their width, their coverage, and their cost.

python -m benchmarks.intervals [designs | exact | models | series | traces] [DATA_SETS]
python -m benchmarks.intervals studies FOLDER
python -m benchmarks.intervals cost CLONE

Every figure comes from the public calls, with their default settings. But `exact`, and the
independent rows of `series`, take 4000 exact draws as the nodes, which is several times as fast.
`benchmarks/studies.py` says what FOLDER holds, and CLONE is the path of a clone of posteriordb.
"""

import sys
import warnings
from functools import cache, partial

import numpy as np
from scipy import special

import gposterior as gpo
from benchmarks import posteriordb, studies
from benchmarks.measure import header, in_new_process, quiet_pymc, row, timed
from tests import jackknife

SLOPE = "beta[1]"


def fit(model, seed):
    return gpo.posterior(model, random_seed=seed, progressbar=False)


def covers(table, truth):
    """An interval that is NaN does not."""
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def half_width(table):
    return (table["upper"] - table["lower"]).to_numpy() / 2


def shares(results):
    return [f"{x:.3f}" for x in np.mean(results, axis=0)]


def _by_default(x, y, seed):
    return fit(jackknife.regression(x, y), seed)


def _on_exact_draws(x, y, seed):
    groups = jackknife.exact_groups(x, y, np.random.default_rng([seed, 1]))
    draws = groups["posterior"]
    # They were drawn under a flat prior on log sigma, and the model's is flat on sigma.
    log_mass = np.log(draws["sigma"]) - groups["log_likelihood"]["y"].sum(axis=1)
    return gpo.posterior(jackknife.regression(x, y), nodes=gpo.Nodes(draws, log_mass))


def designs(data_sets=200, posterior=_by_default):
    header("design", "Bayes covers", "the sandwich covers", "within 10% of the closed form", "NaN")
    for name in jackknife.NAMES:
        results = []
        for seed in range(data_sets):
            x, y, units = jackknife.design(name, np.random.default_rng(seed))
            post = posterior(x, y, seed)
            table = post.sandwich(SLOPE, cluster=units)
            error = abs(half_width(table) / jackknife.sandwich(x, y, units)[2][1] - 1)
            bayes = covers(post.summary(SLOPE), 0)
            results.append(np.r_[bayes, covers(table, 0), error < 0.1, np.isnan(error)])
        row(name, *shares(results))


def _glm(family, rng):
    x = np.c_[np.ones(60), rng.normal(size=(60, 2))]
    line = x @ [0.3, 0.7, 0]
    y = rng.poisson(np.exp(line)) if family == "Poisson" else rng.binomial(1, special.expit(line))
    return jackknife.regression(x, y, family), {SLOPE: 0.7}


@cache
def _ten_groups():
    pm = quiet_pymc()
    with pm.Model() as model:
        effects = pm.Normal("effect", pm.Normal("mu", 0, 100), pm.HalfNormal("tau", 3), shape=10)
        seen = pm.Data("seen", np.zeros(50))
        pm.Normal("y", effects[np.arange(50) // 5], pm.HalfNormal("sigma", 3), observed=seen)
    return model


def _hierarchy(scale, rng):
    y = rng.normal(rng.normal(0, scale, 10).repeat(5))
    quiet_pymc().set_data({"seen": y}, _ten_groups())
    return _ten_groups(), {"mu": 0, "tau": scale}


def models(data_sets=200):
    header("model", "quantity", "Bayes covers", "the sandwich covers", "NaN")
    cases = [(_glm, "logistic"), (_glm, "Poisson"), (_hierarchy, 1.0), (_hierarchy, 0.5)]
    for make, setting in cases:
        results = []
        for seed in range(data_sets):
            model, truths = make(setting, np.random.default_rng(seed))
            post = fit(model, seed)
            table = post.sandwich(list(truths))
            truth = list(truths.values())
            bayes = covers(post.summary(list(truths)), truth)
            results.append(np.c_[bayes, covers(table, truth), table["lower"].isna()])
        for k, name in enumerate(truths):
            row(f"{make.__name__.strip('_')}, {setting}", name, *shares(np.array(results)[:, k]))


def _series(name, rng):
    if name == "20 pairs":
        return jackknife.design(name, rng)[:2]
    correlation = 0.7 if name == "AR(1)" else 0
    x, y = (jackknife.autoregression(rng, 200, correlation) for _ in range(2))
    if name.startswith("sorted"):
        x = np.sort(x)
    return np.c_[np.ones(200), x], y * (0.3 + abs(x) if name.endswith("uneven") else 1)


def series(data_sets=200):
    """The sampler plays no part in the test, so the models of independent rows get exact draws."""
    header("rows", "from", "the sandwich covers", "the test fires for any quantity")
    for name in ("AR(1)", "independent", "20 pairs", "sorted", "sorted and uneven"):
        results = {"model": [], "trace": []}
        for seed in range(data_sets):
            rng = np.random.default_rng(seed)
            x, y = _series(name, rng)
            of_model = _by_default if name == "AR(1)" else _on_exact_draws
            posteriors = of_model(x, y, seed), fit(jackknife.exact_trace(x, y, rng), seed)
            for source, post in zip(results, posteriors, strict=True):
                table = post.sandwich()
                fires = table["note"].str.contains("time=False").any()
                results[source].append(np.r_[covers(table.loc[[SLOPE]], 0), fires])
        for source, found in results.items():
            row(name, source, *shares(found))


def traces(data_sets=200):
    header("design", "given", "of those, within 20% of the closed form")
    for name in jackknife.NAMES:
        errors = []
        for seed in range(data_sets):
            rng = np.random.default_rng(seed)
            x, y, units = jackknife.design(name, rng)
            table = fit(jackknife.exact_trace(x, y, rng), seed).sandwich(SLOPE, cluster=units)
            errors += [*abs(half_width(table) / jackknife.sandwich(x, y, units)[2][1] - 1)]
        given = np.array(errors)[~np.isnan(errors)]
        row(name, f"{len(given) / data_sets:.3f}", f"{np.mean(given < 0.2):.3f}")


def references(folder):
    header("study", "figure", "reference", "least of five seeds", "greatest")
    for name, (figures, references) in studies.SANDWICHES.items():
        model = studies.model(folder, name, has_wide_priors=True)
        found = np.array([figures(fit(model, seed)) for seed in range(5)])
        for (figure, reference), column in zip(references.items(), found.T, strict=True):
            row(name, figure, reference, f"{column.min():.4g}", f"{column.max():.4g}")


def _times(clone, name):
    """On models that are built anew, once the caches on disk are warm."""
    times = []
    for seed in range(4):
        model = posteriordb.load(clone, name)[0]
        post, seconds = timed(lambda: fit(model, seed))  # noqa: B023
        times.append((seconds, timed(post.sandwich)[1]))
    return np.median(times[1:], axis=0)


def _tall(rows):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(rows), rng.normal(size=(rows, 4))]
    post, seconds = timed(lambda: fit(jackknife.regression(x, rng.normal(size=rows)), 0))
    by_cluster = timed(lambda: post.sandwich(cluster=rng.integers(rows // 5, size=rows)))[1]
    return seconds, timed(post.sandwich)[1], by_cluster


def cost(clone):
    header("model", "posterior, s", "sandwich, s", "ratio")
    for name in ("wells", "radon"):
        (fitting, sandwich), _ = in_new_process(_times, clone, name)
        row(name, f"{fitting:.2f}", f"{sandwich:.2f}", f"{sandwich / fitting:.2f}")
    header("rows", "posterior, s", "sandwich, s", "by 20,000 shuffled clusters, s", "peak MB")
    seconds, peak = in_new_process(_tall, 100_000)
    row("100,000", *(f"{x:.1f}" for x in seconds), f"{peak:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gpo.ReliabilityWarning)
    part, *arguments = sys.argv[1:]
    if part in ("studies", "cost"):
        {"studies": references, "cost": cost}[part](*arguments)
    else:
        parts = {"designs": designs, "models": models, "series": series, "traces": traces}
        parts["exact"] = partial(designs, posterior=_on_exact_draws)
        parts[part](*map(int, arguments))
