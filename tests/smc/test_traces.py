"""A trace is a hint: however poor it is, the answer is the one without it."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import gposterior as gpo

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def trace_of(draws, **observed):
    """One chain with no statistics of a sampler, as ADVI gives."""
    posterior = {
        name: (("chain", "draw", name + "_dim")[: x.ndim + 1], x[None]) for name, x in draws.items()
    }
    observed_data = {name: (name + "_dim", x) for name, x in observed.items()}
    return SimpleNamespace(posterior=xr.Dataset(posterior), observed_data=xr.Dataset(observed_data))


def test_a_trace_in_the_minor_mode():
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(np.arange(100) < 49, -3, 3))
    with pm.Model() as model:
        pm.NormalMixture("y", [0.4, 0.6], pm.Normal("mu", 0, 5, shape=2), 1, observed=y)
    grid = np.linspace(-4.5, 4.5, 181)
    densities = stats.norm.pdf(y[:, None], grid)
    log_prior = stats.norm.logpdf(grid, 0, 5)
    log_joint = np.log(0.4 * densities[:, :, None] + 0.6 * densities[:, None]).sum(axis=0)
    log_joint += log_prior[:, None] + log_prior + 2 * np.log(grid[1] - grid[0])
    draws = rng.normal([y[49:].mean(), y[:49].mean()], 1 / 7, (500, 2))
    post = gpo.posterior(model, nodes=trace_of({"mu": draws}, y=y), random_seed=0)
    mean = special.softmax(log_joint).sum(axis=1) @ grid
    assert post.expect(lambda x: x["mu"][:, 0]) == pytest.approx(mean, abs=0.25)
    assert post.log_evidence == pytest.approx(special.logsumexp(log_joint), abs=0.06)


@pytest.fixture(scope="module")
def schools():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def schools_draws(tau):
    rng = np.random.default_rng(0)
    mu = rng.normal(4.4, 3.3, len(tau))
    return {"mu": mu, "tau": tau, "theta": rng.normal(mu, tau, (8, len(tau))).T}


@pytest.mark.parametrize(
    "tau",
    [np.geomspace(2, 8, 500), np.geomspace(0.01, 0.1, 500), np.full(500, 3.0)],
    ids=["no neck", "only the neck", "stuck"],
)
def test_a_trace_that_misses_part_of_a_funnel(schools, tau):
    """The exact figures are by quadrature over tau."""
    post = gpo.posterior(schools, nodes=trace_of(schools_draws(tau), y=EFFECTS), random_seed=0)
    row = post.summary("tau").iloc[0]
    assert row["mean"] == pytest.approx(3.598, abs=0.2)
    assert row["sd"] == pytest.approx(3.220, rel=0.1)
    assert post.log_evidence == pytest.approx(-31.311, abs=0.05)


def test_a_poorly_mixed_trace_with_no_log_density_is_only_a_hint(schools):
    """As Metropolis may give."""
    trace = trace_of(schools_draws(np.geomspace(0.01, 0.02, 500)), y=EFFECTS)
    trace.sample_stats = xr.Dataset({"accepted": (("chain", "draw"), np.zeros((1, 500)))})
    post = gpo.posterior(schools, nodes=trace, random_seed=0)
    assert post.log_evidence == pytest.approx(-31.311, abs=0.05)


def test_a_trace_of_other_data_is_refused(schools):
    draws = schools_draws(np.geomspace(2, 8, 500))
    with pytest.raises(ValueError, match="other observations of 'y'"):
        gpo.posterior(schools, nodes=trace_of(draws, y=EFFECTS + 1))
    far = draws | {"mu": draws["mu"] + 30, "theta": draws["theta"] + 30}
    with pytest.raises(ValueError, match="do not follow this posterior"):
        gpo.posterior(schools, nodes=trace_of(far))
