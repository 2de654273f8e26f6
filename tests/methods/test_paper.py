"""The experiments of Negrea et al. (2021), against regrets from a plain NumPy reading."""

import numpy as np
import plain
import pytest

import gposterior as gpo
from gposterior import environments

REGRETS = {  # Hadamard with 16 and 32 good experts; stochastic, semi and adversarial
    "bayes": (1961.795, 1236.593, 6.958, 1154.456, 1155.293),
    "hedge": (256.619, 252.779, 9.375, 176.983, 179.802),
    "adahedge": (210.558, 200.592, 0.155, 136.368, 130.942),
    "chi2": (319.439, 200.039, 388.273, 608.758, 34.992),
    "abnormal": (197.401, 140.865, 98.910, 137.363, 48.896),
    "carl": (209.776, 221.517, 20.467, 66.646, 180.004),
    "care": (214.737, 157.121, 238.656, 193.298, 56.592),
    "metacare": (228.292, 182.733, 14.502, 175.309, 65.606),
    "normalhedge": (222.837, 200.645, 0.100, 189.788, 86.548),
    "squint": (235.022, 190.387, 23.020, 90.803, 18.897),
    "coinbetting": (156.404, 115.344, 0.100, None, 49.281),
    "chernovvovk": (263.855, 203.078, 301.308, 290.500, 28.597),
}


@pytest.fixture(scope="module")
def tables():
    settings = map(environments.semi_adversarial, ("stochastic", "semi", "adversarial"))
    return [environments.hadamard(16), environments.hadamard(32), *settings]


@pytest.mark.parametrize("method", REGRETS)
def test_the_table_of_regrets(method, tables):
    for losses, regret in zip(tables, REGRETS[method], strict=True):
        if regret is not None:
            run = gpo.run(losses, method)
            assert run.regret() == pytest.approx(regret, abs=0.01)
            assert np.isfinite(run.posterior.weights).all()


def test_coin_betting_on_the_semi_adversarial_losses_until_rounding_takes_over():
    """Its path is chaotic: in 1000 digits it ends at 115.02, or at 115.13 if 0.6 is a float."""
    losses = environments.semi_adversarial("semi")
    run, early = gpo.run(losses, "coinbetting"), losses[:800]
    expected = (plain.play("coinbetting", early)[:-1] * early).sum(axis=1)
    np.testing.assert_allclose(run.losses[:800], expected, atol=1e-9)
    assert run.regret() == pytest.approx(115, abs=1)


def test_repeating_experts_costs_hedge_and_not_abnormal():
    once, often = (environments.hadamard(16, repeats=n, rounds=4096) for n in (1, 20))
    assert gpo.run(often).regret() == pytest.approx(gpo.run(once).regret(), abs=1e-7)
    assert gpo.run(often, "hedge").regret() > 1.1 * gpo.run(once, "hedge").regret()


def test_quantile_regret_lies_between_the_lower_and_the_upper_bound():
    runs = [gpo.run(environments.fair_coins(random_seed=seed)) for seed in range(3)]
    lower = environments.quantile_lower_bound(1 / 64)
    assert lower == pytest.approx(101.9, abs=0.05)
    upper = 2 * np.sqrt(10_001 * (1 + np.log(64))) + np.sqrt(80_000)
    assert lower < np.mean([run.quantile_regret(1 / 64) for run in runs]) < upper


@pytest.mark.parametrize(
    ("means", "count", "gap"),
    [
        ([0.4, 0.5, 0.5], 1, 0.1),
        ([[1, 0, 0.6], [0, 1, 0.6]], 2, 0.1),
        ([[1, 0, 0.4], [0, 1, 0.4]], 3, np.inf),
        ([[1, 0, 0, 0.9], [0, 1, 1, 0.7]], 3, 0.3),
    ],
)
def test_effective_experts(means, count, gap):
    assert environments.effective_experts(means) == (count, pytest.approx(gap))
