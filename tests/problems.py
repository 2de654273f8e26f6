"""Problems that several tests and the benchmarks use, with their exact answers."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import gposterior as gpo

ROOT = Path(__file__).resolve().parents[1]
FTRL = ["bayes", "hedge", "adahedge", "chi2", "abnormal", "carl"]
METHODS = [*FTRL, "care", "metacare", "normalhedge", "squint", "coinbetting", "chernovvovk"]
EQUAL_PRIOR_ONLY = ["carl", "care", "metacare"]
ANY_PRIOR = [name for name in METHODS if name not in EQUAL_PRIOR_ONLY]

ENGEL = {  # b and sigma as (mean, sd), and KL, by quadrature on 70³ points
    ("bayes", None, None): ((0.9111, 0.0272), (0.4158, 0.0194), 11.18),
    ("bayes", 0.25, None): ((0.9105, 0.0561), (0.4284, 0.0414), 9.00),
    ("chi2", 1, None): ((0.885, 0.340), (0.81, 0.28), 3.7),
    ("abnormal", None, None): ((0.9104, 0.0620), (0.4318, 0.0469), 8.72),
    ("abnormal", None, (0, 2)): ((1.055, 0.171), (0.3636, 0.0628), 7.06),
}


def normal_loss(y, mean, sd):
    return ((y - mean) / sd) ** 2 / 2 + np.log(sd * math.sqrt(math.tau))


def location_loss(x, rows):
    return normal_loss(np.asarray(rows)[:, None], x, 1.0)


def location(y, prior_sd=1.0):
    return gpo.Problem(stats.norm(0, prior_sd), location_loss, y)


def location_evidence(y):
    return stats.multivariate_normal(cov=np.eye(len(y)) + 1).logpdf(y)


def thin_shell():
    """A posterior that no fitted proposal is near, so that it takes many moves."""

    def loss(theta, radii):
        return normal_loss(radii[:, None], np.linalg.norm(theta, axis=1), 0.05)

    return gpo.Problem(stats.norm(np.zeros(3), 2), loss, np.full(10, 3.0))


def sphere_loss(theta, rows):
    return ((rows**2).sum(1)[:, None] + (theta**2).sum(1)) / 2 - rows @ theta.T


def sphere(dimensions, rounds=200):
    y = 0.5 + np.random.default_rng(0).standard_normal((rounds, dimensions))
    return gpo.Problem(stats.norm(np.zeros(dimensions), 1), sphere_loss, y), y


def regression_rows(slopes, rounds):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((rounds, slopes))
    return x, x @ rng.normal(0, 0.4, slopes) + rng.standard_normal(rounds)


def online_regression(size, known_noise, rounds=200):
    """A regression of `size` parameters, and Bayes's exact regret against its terminal posterior.

    Given the noise it is conjugate, so this is a Kalman filter at each point of a grid.
    """
    x, y = regression_rows(slopes := size - (not known_noise), rounds)
    prior = {"beta": stats.norm(np.zeros(slopes), 0.5)}
    prior |= {} if known_noise else {"sigma": stats.lognorm(0.4)}

    def loss(theta, rows):
        sigma = theta.get("sigma", 1.0)
        return ((rows[:, :1] - rows[:, 1:] @ theta["beta"].T) / sigma) ** 2 / 2 + np.log(sigma)

    log_sigma = np.zeros(1) if known_noise else np.linspace(-2.5, 2.5, 301)
    noise, log_weights, paid = np.exp(2 * log_sigma), -((log_sigma / 0.4) ** 2) / 2, 0.0
    means = np.zeros((len(noise), slopes))
    covariances = np.tile(np.eye(slopes) / 4, (len(noise), 1, 1))
    for row, target in zip(x, y, strict=True):
        pull, miss = covariances @ row, target - means @ row
        total = pull @ row + noise
        paid += special.softmax(log_weights) @ ((miss**2 + pull @ row) / noise / 2 + log_sigma)
        log_weights = log_weights - (miss**2 / total + np.log(total)) / 2
        means += pull * (miss / total)[:, None]
        covariances -= pull[:, :, None] * pull[:, None] / total[:, None, None]
    squares = ((y - means @ x.T) ** 2).sum(axis=1) + np.tensordot(covariances, x.T @ x)
    terminal = special.softmax(log_weights) @ (squares / noise / 2 + rounds * log_sigma)
    return gpo.Problem(prior, loss, np.c_[y, x]), paid - terminal


def sphere_model(dimensions, rounds=200):
    import pymc as pm

    y = sphere(dimensions, rounds)[1]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", shape=dimensions), 1, observed=y)
    return model, y


def online_regression_model(size, rounds=200):
    """`online_regression` with unknown noise, in PyMC."""
    import pymc as pm

    x, y = regression_rows(size - 1, rounds)
    with pm.Model() as model:
        mean = x @ pm.Normal("beta", 0, 0.5, shape=size - 1)
        pm.Normal("y", mean, pm.LogNormal("sigma", 0, 0.4), observed=y)
    return model, online_regression(size, False, rounds)[1]


def engel_data():
    table = pd.read_csv(ROOT / "gposterior/_command/engel.csv")
    return (table - table.mean()) / table.std(ddof=0)


def engel_model():
    import pymc as pm

    data = engel_data()
    with pm.Model(coords={"household": np.arange(len(data)) + 1001}) as model:
        income = pm.Data("income", data["income"].to_numpy(), dims="household")
        food = pm.Data("foodexp", data["foodexp"].to_numpy(), dims="household")
        a, b, sigma = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2), pm.HalfNormal("sigma", 2)
        pm.Normal("food", a + b * income, sigma, observed=food, dims="household")
    return model


def regression_loss(theta, rows):
    return normal_loss(rows["y"][:, None], rows["x"] @ theta["beta"].T, theta["sigma"])


def regression(x, y, scale=0.5):
    prior = {"beta": stats.norm(np.zeros(x.shape[1]), scale), "sigma": stats.halfnorm(0, 1)}
    return gpo.Problem(prior, regression_loss, {"x": x, "y": y})


def regression_evidence(x, y, scale=0.5):
    """The coefficients integrate in closed form, and sigma by quadrature."""
    axes, lengths, _ = np.linalg.svd(x, full_matrices=False)
    sigma, along = np.linspace(0.01, 5, 20_000), axes.T @ y
    inside = normal_loss(along, 0, np.hypot(sigma[:, None], scale * lengths)).sum(axis=1)
    across = (len(y) - len(along)) * normal_loss(0, 0, sigma)
    across += (y @ y - along @ along) / (2 * sigma**2)
    log_density = stats.halfnorm.logpdf(sigma) - inside - across
    return special.logsumexp(log_density) + math.log(sigma[1] - sigma[0])


def sunspot_lags(order):
    series = pd.read_csv(ROOT / "examples/data/sunspots.csv")["sunactivity"].to_numpy()
    series = (series - series.mean()) / series.std()
    return np.column_stack([series[20 - k : -k] for k in range(1, order + 1)]), series[20:]


def sunspot_class(order):
    return regression(*sunspot_lags(order)) if order <= 20 else None
