"""Every method as the formulas read, in NumPy and SciPy, to hold the tuned kernels to."""

import numpy as np
from scipy import integrate, optimize, special

INVERSES = {
    "bayes": np.exp,
    "hedge": np.exp,
    "chi2": lambda u: np.maximum(u, 0) / 2,
    "abnormal": lambda u: np.expm1(np.maximum(u, 0) ** 2 / 2),
}


def root(function, low, high):
    return optimize.brentq(function, low, high, xtol=1e-15, rtol=1e-15, maxiter=500)


def ftrl(method, mass, totals, eta):
    scaled = eta * (totals - totals.min())
    if method == "carl":
        top = np.sqrt(2 * np.log(len(mass))) + 1e-9
        c = root(lambda c: np.exp(-((scaled + c) ** 2) / 2).sum() - 1, 0, top)
        return np.exp(-((scaled + c) ** 2) / 2)
    g, high = INVERSES[method], 1.0
    while mass @ g(high - scaled) < 1:
        high *= 2
    return mass * g(root(lambda level: mass @ g(level - scaled) - 1, -1, high) - scaled)


def care(totals, t):
    def excess(eta):
        entropy = special.entr(special.softmax(-eta * totals)).sum()
        return eta - np.sqrt(2 / 3 * (entropy + 1) / t)

    return special.softmax(-root(excess, 0, 10) * totals)


def normalhedge(mass, regret):
    square = np.maximum(regret, 0) ** 2
    if square.max() < 1e-28:
        return mass
    square /= square.max()
    level = root(lambda level: mass @ np.exp(level * square) - np.e, 0, 100)
    return mass * np.sqrt(square) * np.exp(level * square)


def squint(regret, variance):
    return integrate.quad_vec(
        lambda eta: np.exp(eta * regret - eta**2 * variance), 0, 0.5, epsrel=1e-12
    )[0]


def chernovvovk(regret, t):
    j = np.arange(24)
    eta, mu = np.exp(-1 - j / 2), 1 / (1 + j / 2) - 1 / (1.5 + j / 2)
    mu[-1] = 1 - mu[:-1].sum()
    return np.exp(np.outer(regret, eta) - eta**2 * t / 2) @ (mu * np.sinh(eta))


def play(method, losses, mass=None):
    """The weights of rounds 1 to T + 1."""
    size = losses.shape[1]
    mass = np.full(size, 1 / size) if mass is None else mass
    kappa = np.log(size)
    totals, regret, squares, gains = np.zeros((4, size))
    wealth, pair, prior_variance, gap = np.ones(size), np.zeros(2), 0.0, 0.0
    path = []

    def mix_loss(eta):
        if eta == np.inf:
            return totals.min()
        return -special.logsumexp(-eta * totals, b=mass) / eta

    for t, row in enumerate([*losses, np.zeros(size)], 1):
        rates = {
            "bayes": 1.0,
            "hedge": np.sqrt(8 * kappa / t),
            "chi2": np.sqrt(2 / (0.25 + prior_variance)),
            "abnormal": (np.sqrt(2) * t) ** -0.5,
            "carl": 2 / np.sqrt(t),
        }
        adaptive = kappa / gap if gap else np.inf
        if method in rates:
            w = ftrl(method, mass, totals, rates[method])
        elif method == "adahedge":
            w = ftrl("hedge", mass, totals, adaptive) if gap else mass * (totals == totals.min())
        elif method == "care":
            w = care(totals, t)
        elif method == "metacare":
            players = np.array([ftrl("hedge", mass, totals, rates["hedge"]), care(totals, t)])
            w = special.softmax(-np.sqrt(8 * np.log(2) / t) * pair) @ players
            pair += players @ row
        elif method == "normalhedge":
            w = normalhedge(mass, regret)
        elif method == "squint":
            w = mass * squint(regret, squares)
        elif method == "chernovvovk":
            w = mass * chernovvovk(regret, t)
        else:
            w = mass * np.maximum(wealth * gains / t, 0)
        path.append(w := w / w.sum() if w.sum() else mass)

        instant, bet = w @ row - row, wealth * gains / t
        before = mix_loss(adaptive)
        totals = totals + row
        gap += max(w @ row - (mix_loss(adaptive) - before), 0)
        regret, squares = regret + instant, squares + instant**2
        reward = np.where(bet > 0, instant, np.maximum(instant, 0))
        wealth, gains = wealth + reward * bet, gains + reward
        prior_variance += mass @ (row - mass @ row) ** 2
    return np.array(path)
