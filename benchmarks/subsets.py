"""`nested` and `subsets` against exact answers, and beside one fit of the full model by nutpie.

`python -m benchmarks.subsets [--data FOLDER] [JOB ...]`. The jobs on crime need `uscrime.csv` in
the folder. It is `UScrime` of R's package MASS (Ehrlich 1973), as Rdatasets publishes it.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import gposterior as gpo
from benchmarks import nuts
from benchmarks.measure import describe_machine, header, in_new_process, quiet_pymc, row, warned
from tests import mixed, subsets
from tests.problems import regression_evidence, sunspot_lags

SEEDS = 10


class Job(NamedTuple):
    model: Callable
    """It builds the model afresh, so that every timing includes the compiling."""
    exact: Callable
    """The inclusions, and for a nested family the log evidences."""
    family: Callable = gpo.subsets
    class_prior: str | None = None


def correlated(rng, rows, columns, correlation):
    own, shared = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 1))
    return np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared


def linear(x, y):
    pm = quiet_pymc()
    with pm.Model() as model:
        mean = pm.Normal("a") + x @ pm.Normal("beta", shape=x.shape[1])
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


def inclusion(masks, log_evidences, class_prior=None):
    log_prior = 0 if class_prior else subsets.log_prior(masks)
    return special.softmax(log_evidences + log_prior) @ masks


def every_mask(terms):
    return np.array(list(itertools.product([False, True], repeat=terms)))


def crime(folder, class_prior=None):
    data = pd.read_csv(Path(folder) / "uscrime.csv").drop(columns="rownames", errors="ignore")
    data = data.apply(lambda column: column if column.name == "So" else np.log(column))
    data = (data - data.mean()) / data.std(ddof=0)
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    return Job(
        model=lambda: linear(x, y),
        exact=lambda: inclusion(*subsets.every_subset(x, y)[:2], class_prior),
        class_prior=class_prior,
    )


def logistic_evidence(x, y, rng, draws):
    """By importance sampling from a t at the mode, or with no draws by Laplace's approximation."""
    design = np.column_stack([np.ones(len(y)), x])
    size = design.shape[1]

    def log_joint(beta):
        eta = beta @ design.T
        return eta @ y - np.logaddexp(0, eta).sum(axis=-1) + stats.norm.logpdf(beta).sum(axis=-1)

    mode = np.zeros(size)
    for _ in range(8):
        p = special.expit(design @ mode)
        hessian = (design.T * p * (1 - p)) @ design + np.eye(size)
        mode += np.linalg.solve(hessian, design.T @ (y - p) - mode)
    if not draws:
        return log_joint(mode) - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
    proposal = stats.multivariate_t(mode, np.linalg.inv(hessian), df=15, seed=rng)
    betas = proposal.rvs(draws).reshape(-1, size)
    return special.logsumexp(log_joint(betas) - proposal.logpdf(betas)) - np.log(draws)


def logistic(_):
    rng = np.random.default_rng(1)
    x = correlated(rng, 1000, 12, 0.3)
    y = (rng.random(1000) < special.expit(x[:, :6] @ [0.8, -0.5, 0.3, 0.2, -0.2, 0.15])) * 1.0

    def model():
        pm = quiet_pymc()
        with pm.Model() as built:
            eta = pm.Normal("a") + x @ pm.Normal("beta", shape=12)
            pm.Bernoulli("y", logit_p=eta, observed=y)
        return built

    def exact():
        masks = every_mask(12)
        laplace = [logistic_evidence(x[:, mask], y, rng, 0) for mask in masks]
        shares = special.softmax(laplace + subsets.log_prior(masks))
        draws = np.clip(1e6 * shares, 50, 20_000).astype(int)
        pairs = zip(masks, draws, strict=True)
        return inclusion(masks, [logistic_evidence(x[:, mask], y, rng, n) for mask, n in pairs])

    return Job(model, exact)


def collapsed_gibbs(x, y, sweeps, rng):
    """The coefficients are integrated out, and each term's conditional probability is averaged."""
    rows, terms = x.shape
    design = np.column_stack([np.ones(rows), x])
    gram, moment = design.T @ design, design.T @ y
    by_size = subsets.log_prior(np.tri(terms + 1, terms, -1, dtype=bool))

    def log_joint(mask, sigma):
        held = np.flatnonzero(mask)
        precision = gram[held[:, None], held] / sigma**2 + np.eye(len(held))
        factor = linalg.lapack.dpotrf(precision, lower=True)[0]
        white = linalg.lapack.dtrtrs(factor, moment[held] / sigma**2, lower=True)[0]
        fit = (white @ white - y @ y / sigma**2) / 2 - np.log(factor.diagonal()).sum()
        return fit - (rows - 1) * np.log(sigma) - sigma**2 / 2 + by_size[len(held) - 1]

    mask, sigma, total = np.ones(terms + 1, bool), 1.0, np.zeros(terms)
    current = log_joint(mask, sigma)
    for sweep in range(-100, sweeps):
        for j, uniform in enumerate(rng.random(terms), 1):
            mask[j] ^= True
            flipped = log_joint(mask, sigma)
            chance = special.expit(flipped - current)
            total[j - 1] += (sweep >= 0) * (chance if mask[j] else 1 - chance)
            if uniform < chance:
                current = flipped
            else:
                mask[j] ^= True
        proposed = sigma * np.exp(rng.normal(0, 1.5 / np.sqrt(rows)))
        if np.log(rng.random()) < log_joint(mask, proposed) - current:
            sigma, current = proposed, log_joint(mask, proposed)
    return total / sweeps


def fifty(_):
    rng = np.random.default_rng(2)
    x = correlated(rng, 500, 50, 0.5)
    y = x[:, :15] @ (np.geomspace(0.5, 0.1, 15) * np.resize([1, -1], 15)) + rng.normal(size=500)
    return Job(lambda: linear(x, y), lambda: collapsed_gibbs(x, y, 20_000, rng))


def sunspots(_):
    x, y = sunspot_lags(20)

    def model():
        pm = quiet_pymc()
        with pm.Model() as built:
            mean = x @ pm.Normal("beta", 0, 0.5, shape=20)
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
        return built

    return Job(model, lambda: [regression_evidence(x[:, :k], y) for k in range(21)], gpo.nested)


def groups(_):
    rng = np.random.default_rng(3)
    x, group = correlated(rng, 200, 6, 0.3), np.arange(200) % 20
    y = x[:, :4] @ [0.5, -0.25, 0.2, 0.15] + rng.normal(0, 0.5, 20)[group] + rng.normal(size=200)

    def model():
        pm = quiet_pymc()
        with pm.Model() as built:
            effects = pm.HalfNormal("tau") * pm.Normal("z", shape=20)
            mean = pm.Normal("a") + x @ pm.Normal("beta", shape=6) + effects[group]
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
        return built

    def log_evidence(mask):
        design = np.column_stack([np.ones(200), x[:, mask], np.eye(20)[group]])
        fixed = np.ones(1 + mask.sum())
        exact = mixed.posterior(design, y, lambda tau: np.r_[fixed, np.full(20, tau)], [1, 1])
        return exact.log_evidence

    return Job(model, lambda: inclusion(every_mask(6), list(map(log_evidence, every_mask(6)))))


JOBS = {
    "crime": crime,
    "crime-equal": lambda folder: crime(folder, "equal"),
    "logistic": logistic,
    "fifty": fifty,
    "sunspots": sunspots,
    "groups": groups,
}


def selected(job, model, seed):
    family = job.family(model, "beta")
    return gpo.select(family, class_prior=job.class_prior, random_seed=seed, progressbar=False)


def seconds(work):
    """On the clock, and of the processor."""
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    return [time.perf_counter(), time.process_time()] - start


def alone(name, folder):
    job = JOBS[name](folder)
    selected(job, job.model(), 0)


def misses_and_errors(job, selection, exact):
    if job.family is gpo.subsets:
        # The errors of the inclusions are public only in the print.
        return abs(selection.inclusion.to_numpy() - exact), selection._data.inclusion_errors
    matters = special.softmax(exact - 2 * np.log(np.arange(len(exact)) + 1)) >= 1e-3
    table = selection.table[matters]
    return abs(table["log_evidence"] - exact[matters]), table["log_evidence_error"]


def measure(name, folder):
    job = JOBS[name](folder)
    exact = np.array(job.exact())
    model = job.model()
    results = [warned(lambda seed=seed: selected(job, model, seed)) for seed in range(SEEDS)]
    misses, errors = np.hstack([misses_and_errors(job, x, exact) for x, _ in results])

    def fit():
        nuts.draws(nuts.compiled(job.model()))

    fit()  # It warms the caches, as the seeds above have ours.
    pairs = [(seconds(lambda: selected(job, job.model(), 0)), seconds(fit)) for _ in range(3)]
    ours, theirs = np.median(pairs, axis=0)
    _, megabytes = in_new_process(alone, name, folder)
    row(
        name,
        f"{misses.max():.3f}",
        f"{np.mean(misses <= 3 * errors):.1%}",
        sum(is_warned for _, is_warned in results),
        f"{ours[0]:.1f}",
        f"{theirs[0]:.1f}",
        *(f"{x:.1f}" for x in ours / theirs),
        f"{megabytes:.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder that holds uscrime.csv")
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(JOBS)}")
    options = parser.parse_args()
    describe_machine()
    header(
        "job",
        "worst error",
        "within 3 errors",
        "warnings",
        "seconds",
        "nutpie's",
        "fits",
        "fits in CPU time",
        "MB",
    )
    for job_name in options.jobs or [x for x in JOBS if options.data or "crime" not in x]:
        measure(job_name, options.data)
