"""A move, a target family, a diagnostic, a check and two kinds of losses that are written here
plug in, with no other edit."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from problems import location
from scipy import special, stats

import gposterior as gpo
from gposterior._core.diagnostics import CATALOGUE, diagnostic
from gposterior._core.rows import Rows
from gposterior._fits.fit import Missing
from gposterior._models.scipy_prior import ScipyPrior
from gposterior._posteriors import reliability
from gposterior._report import call
from gposterior._report.checks import CHECKS
from gposterior._report.checks.verdict import Curves, Finding, Pass
from gposterior._smc import schedule
from gposterior._smc.moves import MOVES
from gposterior._smc.moves.base import MoveInfo, metropolis
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS

COUNTS = {"spring": np.array([40, 3]), "autumn": np.array([55, 0])}
DAYS = 10
SHAPE = 2.0
REPLICATES = 8


class PoissonRates:
    """Log rates with gamma priors. A term is the name of a season, and stands for its counts."""

    dimensions = 2
    has_exact_draws = True
    has_gradients = False
    discrete = flat = np.zeros(2, bool)

    def draw(self, size, rng):
        return np.log(rng.gamma(SHAPE, size=(size, 2)))

    def evaluate(self, points, terms, least=-np.inf):
        log_prior = stats.loggamma.logpdf(points, SHAPE).sum(axis=1)
        live = log_prior > least
        losses = {x: (DAYS * np.exp(points) - COUNTS[x] * points).sum(axis=1) for x in terms}
        return np.where(live, log_prior, -np.inf), {
            term: np.where(live, loss, np.inf) for term, loss in losses.items()
        }

    def gradient(self, energy):
        return None

    def hierarchy(self, point):
        return None


class RandomWalk:
    def __init__(self, start):
        self.rng = start.rng
        self.scale = None

    def __call__(self, particles, target, tuning):
        if self.scale is None:
            self.scale = 1.5 * particles.points.std(axis=0)
        proposed = particles.points + self.scale * self.rng.standard_normal(particles.points.shape)
        particles, accepted, _ = metropolis(particles, proposed, target, self.rng)
        return particles, MoveInfo(accepted, tuning)


def conjugate(energy):
    """The log evidence, and the mean and the variance of each log rate."""
    shape = SHAPE + sum(weight * COUNTS[term] for term, weight in energy.items())
    log_rate = math.log(1 + DAYS * sum(energy.values()))
    evidence = np.sum(special.gammaln(shape) - special.gammaln(SHAPE) - shape * log_rate)
    return np.r_[evidence, special.digamma(shape) - log_rate, special.polygamma(1, shape)]


def sampled(energy, moves, seed):
    sampler = Sampler(PoissonRates(), moves, SETTINGS, np.random.default_rng(seed))
    schedule.begin(sampler, 500)
    assert schedule.climb(sampler, energy, 500, 1000)
    pool = sampler.pool
    # Reweighted prior draws could not pass for the work of a move: these are all distinct.
    assert len(np.unique(pool.points[-1000:], axis=0)) > 950
    weights = pool.weights(energy)
    mean = weights @ pool.points
    evidence = special.logsumexp(pool.log_mass() - pool.energy(energy))
    return np.r_[evidence, mean, weights @ (pool.points - mean) ** 2]


def assert_conjugate(energy, moves):
    estimates = np.array([sampled(energy, moves, seed) for seed in range(REPLICATES)])
    exact = conjugate(energy)
    errors = stats.sem(estimates)
    assert np.all(abs(estimates.mean(axis=0) - exact) < stats.t.isf(2e-4, REPLICATES - 1) * errors)
    assert np.all(errors < 0.1 * np.r_[1, np.sqrt(exact[3:]), exact[3:]])


def test_a_new_move_alone_finds_the_evidence_and_the_posterior():
    assert_conjugate({"spring": 1.0, "autumn": 1.0}, [RandomWalk])


@pytest.mark.parametrize("energy", [{"spring": 1.0}, {"spring": 0.5, "autumn": 3.0}])
def test_the_usual_moves_sample_a_new_family(energy):
    assert_conjugate(energy, MOVES)


def test_moves_that_all_sit_out_are_refused():
    with pytest.raises(ValueError, match="None of the sampler's moves"):
        sampled({"spring": 1.0}, [lambda start: lambda particles, target, tuning: None], 0)


def test_a_new_diagnostic_warns_with_its_figures_and_again_on_loading(monkeypatch, tmp_path):
    def far_from_zero(data):
        mean = data.weights @ data.nodes.values
        return diagnostic("far_from_zero", mean=mean) if abs(mean) > 1 else None

    monkeypatch.setitem(CATALOGUE, "far_from_zero", ("The mean is {mean:.0f}.", "Centre the data."))
    monkeypatch.setattr(
        reliability, "WEIGHT_DIAGNOSTICS", [*reliability.WEIGHT_DIAGNOSTICS, far_from_zero]
    )
    with warnings.catch_warnings(action="error", category=gpo.ReliabilityWarning):
        gpo.posterior(location([0.4]), random_seed=0)
    with pytest.warns(gpo.ReliabilityWarning, match=r"^bayes: The mean is 2\. Centre the data\.$"):
        gpo.posterior(location([4.0]), random_seed=0).save(tmp_path / "post")
    with pytest.warns(gpo.ReliabilityWarning, match="The mean is 2"):
        gpo.load(tmp_path / "post")


def surprise(fit):
    """Whether some row's loss is far above the rest, at the heaviest draw."""
    if len(fit.rows) < 10:
        return Missing("It needs 10 rows.")
    losses = pd.DataFrame(fit.losses.at(np.array([fit.weights.argmax()])), fit.rows.labels)
    plot = Curves(title="Loss", description="Each <row>'s loss", values=losses)
    if losses[0].max() < 10:
        return Pass("No row is surprising.", plot)
    return Finding(f"Row {losses[0].idxmax()} is surprising.", plot=plot)


def test_a_new_check_is_printed_saved_and_plotted(monkeypatch, tmp_path):
    monkeypatch.setattr(call, "CHECKS", [*CHECKS, surprise])
    y = np.random.default_rng(0).normal(size=40)
    options = {"nodes": 600, "random_seed": 0}
    assert "prior and surprise." in " ".join(str(gpo.report(location(y), **options)).split())
    assert "surprise. It needs 10" in " ".join(str(gpo.report(location(y[:5]), **options)).split())

    y[7] = 6
    gpo.report(location(y), **options).save(tmp_path / "report")
    monkeypatch.undo()  # A file opens without the check that wrote it.
    loaded = gpo.load(tmp_path / "report")
    assert ["surprise", "Row 7 is surprising."] in loaded.findings.to_numpy().tolist()
    loaded.to_html(tmp_path / "report.html")
    assert 'alt="Each &lt;row&gt;' in (tmp_path / "report.html").read_text(encoding="utf-8")


class Waits:
    """Exponential waiting times, whose rate has a gamma prior."""

    times = np.random.default_rng(0).exponential(0.5, 60)
    rows = Rows(pd.RangeIndex(60))
    prior = ScipyPrior(stats.gamma(SHAPE))

    def losses(self, values, start, stop):
        return np.outer(self.times[start:stop], values) - np.log(values)


def test_a_new_kind_of_losses_with_a_prior(tmp_path):
    post = gpo.posterior(Waits(), random_seed=0)
    exact = stats.gamma(SHAPE + 60, scale=1 / (1 + Waits.times.sum()))
    assert post.summary()["mean"].item() == pytest.approx(exact.mean(), abs=0.06 * exact.std())
    robust_sd = exact.var() * np.linalg.norm(Waits.times - Waits.times.mean())
    post.save(tmp_path / "post")
    loaded = gpo.load(tmp_path / "post", Waits())
    assert loaded.sandwich()["robust_sd"].item() == pytest.approx(robust_sd, rel=0.1)
    assert post.to_arviz().log_likelihood["loss"].shape[-1] == 60
    assert "checks" in str(gpo.report(Waits(), nodes=600, random_seed=0))
    with pytest.raises(TypeError, match="A Waits cannot take new rows"):
        post.log_predictive([1.0])


class Thresholds:
    """The mistakes of the rules "x is above c", computed as they are asked for."""

    x = np.random.default_rng(0).random(200)
    rows = Rows(pd.RangeIndex(200))
    experts = pd.Index(np.linspace(0, 1, 11))

    def losses(self, values, start, stop):
        x = self.x[start:stop, None]
        return 1.0 * ((x > self.experts.to_numpy()) != (x > 0.3))


def test_a_new_kind_of_losses_with_experts():
    table = pd.DataFrame(Thresholds().losses(None, 0, 200), columns=Thresholds.experts)
    found, want = gpo.run(Thresholds()), gpo.run(table)
    assert found.history.equals(want.history)
    assert found.posterior.summary()["weight"].idxmax() == pytest.approx(0.3)
