"""Every diagnostic is raised by some input, and has its row in the manual.

To add one, give `CASES` a function under its code. It may raise other warnings too.
"""

import re
import string
import warnings
from dataclasses import replace
from functools import cache
from unittest import mock

import bambi as bmb
import jackknife
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from problems import ROOT, location, normal_loss, sphere, thin_shell
from regressions import exact_fits, rival_explanations, two_modes
from scipy import stats

import gposterior as gpo
from gposterior._core.diagnostics import CATALOGUE, warn
from gposterior._files.result import data_of
from gposterior._posteriors import reliability
from gposterior._posteriors.runs.reliability import of_run

STANDARD = stats.norm()
Y = np.random.default_rng(0).normal(1, 1, 20)
TABLE = np.random.default_rng(0).random((30, 4))
FORECASTS = pd.DataFrame(Y[:, None] + TABLE[:20] - 0.5, columns=list("abcd"))
FEW = location([0.3, 0.5])


def posterior(*arguments, **options):
    return gpo.posterior(*arguments, **options, random_seed=0)


def run(*arguments, **options):
    return gpo.run(*arguments, **options, random_seed=0)


def calibrate(*arguments, **options):
    return gpo.calibrate(*arguments, **options, random_seed=0)


def select(*arguments, **options):
    return gpo.select(*arguments, **options, nodes=200, random_seed=0)


def draws(size):
    return gpo.Nodes.sample(STANDARD, size, random_seed=0)


@cache
def influence_on_a_sign():
    """The rows tell only the size of the parameter, so none of them moves its mean."""
    y = np.random.default_rng(0).normal(4, 1, 100)
    problem = gpo.Problem(stats.norm(0, 2), lambda b, y: (y[:, None] - b**2) ** 2 / 2, y)
    return posterior(problem).influence()


def adapted():
    return gpo.Nodes.adapt(FEW, random_seed=0)


def on_grid(loss):
    return posterior(gpo.Problem(STANDARD, loss), nodes=gpo.Nodes.grid(STANDARD, 64))


def squared(prior, y=Y):
    return gpo.Problem(prior, lambda x, y: (y[:, None] - x) ** 2, y)


def unknown_scale(y):
    prior = {"mu": STANDARD, "sigma": stats.halfnorm()}
    return gpo.Problem(prior, lambda x, y: normal_loss(y[:, None], x["mu"], x["sigma"]), y)


def exact_fit():
    problem = gpo.Problem(stats.halfnorm(), lambda sd, y: normal_loss(y[:, None], 0, sd), [0.0])
    posterior(problem, "abnormal", eta=3, nodes=400)


def pareto_weights():
    uniform = gpo.Nodes((np.arange(50_000) + 0.5) / 50_000)
    posterior(gpo.Problem(stats.uniform(), lambda u, _: 0.8 * np.log(u)), nodes=uniform)


def too_few_moves():
    problem = thin_shell()
    posterior(problem, nodes=gpo.Nodes.adapt(problem, max_moves=1, random_seed=0))


def vague_precision():
    with pm.Model() as model:
        pm.Normal("y", 0, tau=pm.Gamma("precision", 0.001, 0.001), observed=Y)
    posterior(model, loss_range=(0, 5), nodes=1000)


def other_draws():
    with pm.Model() as model:
        x = pm.CustomDist(
            "x", logp=lambda x: -(x**2) / 2, random=lambda rng, size: rng.normal(0, 3, size)
        )
        pm.Normal("y", x, 1, observed=1)
    posterior(model)


def vague_location():
    with pm.Model() as model:
        y = np.random.default_rng(0).normal(5, 1, 10)
        pm.Normal("y", pm.Normal("mu", 0, 100), pm.HalfNormal("sigma", 100), observed=y)
    posterior(model, robustness=0.5)


def no_events():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=np.zeros(30, int))
    posterior(model, robustness=0.5)


def short_robust_run():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.LogNormal("sigma", 0, 0.3), observed=Y[:8])
    run(model, "bayes", robustness=0.25, eta=1, nodes=1000)


def respelt_expert():
    gpo.Combiner(["north", "south"]).predict({"North": 1.0, "south": 2.0}, "Monday")


# No cheap input makes a sound sampler fail in these ways, so a sound record is spoiled instead.


@cache
def sound():
    return data_of(run(FEW, "bayes"))


def with_adaptation(**changes):
    final = sound().posterior
    origin = final.nodes.provenance
    origin = replace(origin, adaptation=replace(origin.adaptation, **changes))
    return replace(final, nodes=replace(final.nodes, provenance=origin))


def poor_fits():
    warn(of_run(replace(sound(), posterior=with_adaptation(poor_fits=20))), "spoiled")


def uncertain_constants():
    variances = np.full(len(sound().posterior.nodes), 9.0)
    warn(reliability.of_posterior(with_adaptation(mass_variance=variances)), "spoiled")


def one_ladder_elsewhere():
    final = sound().posterior
    values = final.nodes.values + 5 * (final.nodes.provenance.replicates == 0)
    warn(
        reliability.of_posterior(replace(final, nodes=replace(final.nodes, values=values))),
        "spoiled",
    )


def other_bambi():
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": [0.0, 1.0, 3.0]}))
    with mock.patch.object(bmb, "__version__", "0.99.0"):
        gpo.Problem.from_pymc(model)


def from_trace(spoil):
    x = np.c_[np.ones(20), np.r_[15, TABLE[1:20, 0]]]
    groups = jackknife.exact_groups(x, np.r_[60, Y[1:]], np.random.default_rng(0), 400)
    spoil(groups)
    return gpo.posterior(jackknife.container(**groups))


def one_chain_elsewhere(groups):
    groups["posterior"]["sigma"][:100] += 1


def slow_chains(groups):
    groups["posterior"] = {"angle": np.sin(np.arange(400) * np.pi / 25)}


def divergent(groups):
    groups["sample_stats"] = {"diverging": np.arange(400) % 20 == 0}


def beyond_every_refit():
    """The prior is flat, so without the one row that tells of it the slope has no posterior."""
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("slope") * (np.arange(20) == 0), 1, observed=Y)
    return posterior(model, nodes=500).influence()


CASES = {
    "unconverged": lambda: from_trace(one_chain_elsewhere),
    "short_chains": lambda: from_trace(slow_chains),
    "divergences": lambda: from_trace(divergent),
    "unreached_trace": lambda: from_trace(len).influence(),
    "unreached": beyond_every_refit,
    "few_nodes": lambda: posterior(location(Y), nodes=draws(100)),
    "small_budget": lambda: posterior(sphere(10)[0], nodes=20),
    "heavy_tail": pareto_weights,
    "coarse_grid": lambda: on_grid(lambda x, _: 500 * (x - 0.3) ** 2),
    "grid_edge": lambda: on_grid(lambda x, _: -14 * x),
    "thin_rounds": lambda: run(location([8.0, -8.0]), "bayes", nodes=draws(2000)),
    "beyond_nodes": lambda: posterior(FEW, eta=10, nodes=adapted()),
    "other_prior": lambda: posterior(location([0.3, 0.5], prior_sd=3), nodes=adapted()),
    "other_data": lambda: posterior(location([0.3, 0.6]), nodes=adapted()),
    "unmixed": too_few_moves,
    "poor_fit": poor_fits,
    "uncertain_masses": uncertain_constants,
    "ladders_disagree": one_ladder_elsewhere,
    "surprising_rows": lambda: posterior(FEW, nodes=adapted()).log_predictive([0.0, 60.0]),
    "prior_underflow": vague_precision,
    "prior_disagrees": other_draws,
    "untested_bambi": other_bambi,
    "no_floor": exact_fit,
    "infinite_regret": lambda: run(squared(stats.t(2)), "bayes"),
    "erratic_regret": lambda: run(squared(stats.lognorm(2.5)), "bayes"),
    "noisy_influence": influence_on_a_sign,
    "erratic_rate": lambda: posterior(squared(stats.t(3)), "chi2"),
    "stalled_rate": lambda: posterior([[0, 1e200], [1, 0]], "chi2"),
    "plateau": vague_location,
    "no_sandwich_rate": no_events,
    "never_robust": short_robust_run,
    "outcome_as_expert": lambda: gpo.combine(FORECASTS.assign(y=Y), pd.Series(Y, name="y")),
    "counter_as_expert": lambda: gpo.combine(FORECASTS.assign(year=range(1980, 2000)), Y),
    "falling_labels": lambda: gpo.combine(
        FORECASTS.set_axis(pd.RangeIndex(2020, 2000, -1, name="year")), Y
    ),
    "distant_expert": lambda: gpo.combine(FORECASTS + [0, 1000, 2000, 3000], Y),
    "wild_forecast": lambda: gpo.combine(FORECASTS.assign(a=1000 * FORECASTS["a"]), Y),
    "other_units": lambda: gpo.combine((FORECASTS + 50) * [1, 1, 1, 10], Y + 50),
    "no_first_horizon": lambda: gpo.combine(
        FORECASTS.assign(reference_date=range(20), target_end_date=range(1, 21)), Y
    ),
    "horizon_without_issue": lambda: gpo.combine(FORECASTS.assign(horizon=3), Y),
    "unmatched_series": lambda: gpo.combine(
        FORECASTS.assign(shop=[1, 2] * 10, day=range(20)),
        pd.DataFrame({"shop": 1, "day": range(20), "sales": Y}),
        by="shop",
        time="day",
    ),
    "similar_expert": respelt_expert,
    "wide_losses": lambda: run(5 * TABLE, "squint"),
    "family_cut": lambda: gpo.select(lambda m: [[-float(m)]], max_classes=4),
    "unmixed_search": lambda: select(rival_explanations(), class_prior="equal"),
    "poor_approximations": lambda: select(exact_fits(), class_prior="equal"),
    "no_approximation": lambda: select(two_modes(terms=8)[0]),
    "flat_criterion": lambda: calibrate(np.ones((5, 3))),
    "edge_rate": lambda: calibrate([[0.0, 1.0]] * 20),
    "skipped_rounds": lambda: calibrate(unknown_scale(Y), nodes=1000),
    "thin_rates": lambda: calibrate(location(Y), nodes=draws(100)),
    "coverage_unreached": lambda: calibrate(location(np.ones(9)), by="coverage", nodes=draws(2000)),
    "thin_resamples": lambda: calibrate(location(Y), by="coverage", nodes=draws(150)),
}


def pattern(code):
    """Its words, with any figures between them."""
    reason, advice = CATALOGUE[code]
    words = [re.escape(text) for text, *_ in string.Formatter().parse(reason)]
    return ".+".join(words) + ".*" + re.escape(advice)


def test_every_diagnostic_has_a_case():
    assert CASES.keys() == CATALOGUE.keys()


@pytest.mark.parametrize("code", CASES)
def test_a_diagnostic_is_raised(code):
    with warnings.catch_warnings(record=True, action="always") as caught:
        CASES[code]()
    messages = [str(x.message) for x in caught if x.category is gpo.ReliabilityWarning]
    assert any(re.search(pattern(code), x) for x in messages), messages


def test_the_record_that_is_spoiled_is_sound_before():
    assert of_run(sound()) == []


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(gpo.ReliabilityWarning) as caught:
        gpo.run(5 * TABLE, "squint")
    assert [x.filename for x in caught] == [__file__]


def test_the_manual_has_one_row_for_each_diagnostic():
    page = (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8")
    tables = re.findall(r"^\| code \|.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    listed = re.findall(r"^\| `(\w+)` \|", "".join(tables), re.MULTILINE)
    assert sorted(listed) == sorted(CATALOGUE)
