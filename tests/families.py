"""Every family of Bambi's with each form of response, written again with SciPy's distributions."""

from dataclasses import dataclass, field

import bambi as bmb
import numpy as np
import pandas as pd
from bambi.defaults.families import BUILTIN_FAMILIES
from scipy import special, stats

TRIALS = 12
REJECTIONS = 300
LEVELS = ["low", "mid", "high"]
FORMS = {
    "plain": "y",
    "censored": "censored(y, status)",
    "truncated": "truncated(y, lower, upper)",
    "constrained": "constrained(y, {lower})",
    "weighted": "weighted(y, weight)",
}


class WithZeros:
    """`base` with probability psi, and 0 otherwise. Behind a hurdle, `base` is never 0."""

    def __init__(self, psi, base, is_hurdle):
        self.base = base
        self.share = psi / base.sf(0) if is_hurdle else psi
        self.at_zero = 1 - self.share * base.sf(0)

    def logpdf(self, y):
        return np.where(
            y == 0, np.log(self.at_zero), np.log(self.share) + log_density(self.base, y)
        )

    def cdf(self, y):
        return np.where(y < 0, 0, 1 - self.share * self.base.sf(y))

    def rvs(self, size, random_state):
        above = random_state.random(size) * self.base.sf(0)
        is_zero = random_state.random(size) < self.at_zero
        return np.where(is_zero, 0, self.base.isf(above))


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def negative_binomial(eta, alpha):
    return stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))


def gamma(eta, alpha):
    return stats.gamma(alpha, scale=np.exp(eta) / alpha)


def beta_shapes(eta, kappa):
    return special.expit(eta) * kappa, special.expit(-eta) * kappa


def cumulative(eta, threshold):
    return np.diff(special.expit(threshold - eta[..., None]), prepend=0, append=1)


def stopping_ratio(eta, threshold):
    first, second = np.moveaxis(special.expit(threshold - eta[..., None]), -1, 0)
    return np.stack([first, (1 - first) * second, (1 - first) * (1 - second)], axis=-1)


def with_reference(eta):
    return special.softmax(np.concatenate([0 * eta[..., :1], eta], axis=-1), axis=-1)


@dataclass
class Family:
    law: object
    """From the linear predictor and the other parameters, to a distribution or probabilities."""
    truth: dict = field(default_factory=dict)
    kind: str = "real"
    link: str | None = None
    levels: int = 0
    """The number of linear predictors, if there are several."""


COUNT = {"kind": "count"}
FAMILIES = {
    "asymmetriclaplace": Family(
        lambda eta, b, kappa: stats.laplace_asymmetric(kappa, eta, 1 / b), {"b": 1.5, "kappa": 0.7}
    ),
    "bernoulli": Family(lambda eta: stats.bernoulli(special.expit(eta)), kind="binary"),
    "beta": Family(lambda eta, kappa: stats.beta(*beta_shapes(eta, kappa)), {"kappa": 9.0}),
    "beta_binomial": Family(
        lambda eta, kappa: stats.betabinom(TRIALS, *beta_shapes(eta, kappa)),
        {"kappa": 6.0},
        "successes",
    ),
    "binomial": Family(lambda eta: stats.binom(TRIALS, special.expit(eta)), kind="successes"),
    "categorical": Family(with_reference, kind="category", levels=2),
    "cumulative": Family(cumulative, {"threshold": np.array([-0.5, 0.8])}, "category"),
    "dirichlet_multinomial": Family(np.exp, kind="counts", levels=3),
    "exgaussian": Family(
        lambda eta, sigma, nu: stats.exponnorm(nu / sigma, eta, sigma), {"sigma": 0.6, "nu": 0.9}
    ),
    "exponential": Family(lambda eta: stats.expon(scale=np.exp(eta))),
    "gamma": Family(gamma, {"alpha": 3.0}, link="log"),
    "gaussian": Family(lambda eta, sigma: stats.norm(eta, sigma), {"sigma": 0.8}),
    "hurdle_gamma": Family(
        lambda eta, alpha, psi: WithZeros(psi, gamma(eta, alpha), True), {"alpha": 3.0, "psi": 0.7}
    ),
    "hurdle_lognormal": Family(
        lambda eta, sigma, psi: WithZeros(psi, stats.lognorm(sigma, scale=np.exp(eta)), True),
        {"sigma": 0.5, "psi": 0.7},
    ),
    "hurdle_negativebinomial": Family(
        lambda eta, alpha, psi: WithZeros(psi, negative_binomial(eta, alpha), True),
        {"alpha": 3.0, "psi": 0.7},
        **COUNT,
    ),
    "hurdle_poisson": Family(
        lambda eta, psi: WithZeros(psi, stats.poisson(np.exp(eta)), True), {"psi": 0.7}, **COUNT
    ),
    "laplace": Family(lambda eta, b: stats.laplace(eta, b), {"b": 0.7}),
    "lognormal": Family(lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)), {"sigma": 0.5}),
    "multinomial": Family(with_reference, kind="counts", levels=2),
    "negativebinomial": Family(negative_binomial, {"alpha": 3.0}, **COUNT),
    "poisson": Family(lambda eta: stats.poisson(np.exp(eta)), **COUNT),
    "sratio": Family(stopping_ratio, {"threshold": np.array([-0.5, 0.3])}, "category"),
    "t": Family(lambda eta, sigma, nu: stats.t(nu, eta, sigma), {"sigma": 0.8, "nu": 9.0}),
    "vonmises": Family(lambda eta, kappa: stats.vonmises(kappa, eta), {"kappa": 12.0}),
    "wald": Family(
        lambda eta, lam: stats.invgauss(np.exp(eta) / lam, scale=lam), {"lam": 8.0}, link="log"
    ),
    "weibull": Family(
        lambda eta, alpha: stats.weibull_min(alpha, 0, np.exp(eta) / special.gamma(1 + 1 / alpha)),
        {"alpha": 1.8},
    ),
    "zero_inflated_binomial": Family(
        lambda eta, psi: WithZeros(psi, stats.binom(TRIALS, special.expit(eta)), False),
        {"psi": 0.7},
        "successes",
    ),
    "zero_inflated_negativebinomial": Family(
        lambda eta, alpha, psi: WithZeros(psi, negative_binomial(eta, alpha), False),
        {"alpha": 3.0, "psi": 0.7},
        **COUNT,
    ),
    "zero_inflated_poisson": Family(
        lambda eta, psi: WithZeros(psi, stats.poisson(np.exp(eta)), False), {"psi": 0.7}, **COUNT
    ),
}
INSTALLED = list(BUILTIN_FAMILIES)


class Case:
    """A regression on x, with `new` rows that the model has not seen."""

    def __init__(self, name, form="plain", rows=150):
        self.name = name
        self.form = form
        self.family = FAMILIES[name]
        self.has_categories = self.family.kind in ("category", "counts")
        shape = (self.family.levels,) if self.family.levels else ()
        spread = np.arange(1, 1 + self.family.levels) / 2 if shape else 1.0
        self.truth = {"x": np.full(shape, 0.35) * spread, **self.family.truth}
        if "threshold" not in self.truth:
            self.truth["Intercept"] = np.full(shape, 0.7)
        everything = self._simulated(rows + 6, np.random.default_rng(0))
        self.data = everything[:rows]
        self.new = everything[rows:]

    def model(self):
        response = FORMS[self.form].format(lower=self.data.get("lower", pd.Series([0.0])).iloc[0])
        if self.family.kind == "successes":
            response = "p(y, trials)"
        elif self.family.kind == "counts":
            response = (
                "counts(y0, y1, y2)" if hasattr(bmb.transformations, "counts") else "c(y0, y1, y2)"
            )
        options = {"family": self.name, "link": self.family.link}
        if self.form == "constrained" and self.name in ("gaussian", "t"):  # Bambi's would be NaN.
            wide = bmb.Prior("Normal", mu=0, sigma=5)
            sigma = bmb.Prior("HalfNormal", sigma=5)
            options["priors"] = {"Intercept": wide, "x": wide, "sigma": sigma}
        return bmb.Model(f"{response} ~ x", self.data, **options)

    def law(self, theta, rows):
        """With the shape (nodes, rows), and then the categories."""
        x = rows["x"].to_numpy()[:, None] if self.family.levels else rows["x"].to_numpy()
        eta = theta["x"][:, None] * x
        if "Intercept" in theta:
            eta = eta + theta["Intercept"][:, None]
        return self.family.law(eta, **{name: theta[name][:, None] for name in self.family.truth})

    def _simulated(self, size, rng):
        data = pd.DataFrame({"x": rng.uniform(-1.5, 2, size), "trials": TRIALS})
        truth = {name: np.asarray(x)[None] for name, x in self.truth.items()}
        law = self.law(truth, data)
        if self.family.kind == "category":
            codes = (rng.random((size, 1)) > law[0].cumsum(axis=1)).sum(axis=1)
            return data.assign(y=pd.Categorical.from_codes(codes, LEVELS, ordered=True))
        if self.family.kind == "counts":
            shares = law[0] if self.name == "multinomial" else list(map(rng.dirichlet, law[0]))
            return data.join(pd.DataFrame(rng.multinomial(TRIALS, shares)).add_prefix("y"))
        many = law.rvs(size=(1000, size), random_state=rng)
        low, high = np.quantile(many, [0.35, 0.9], axis=0, method="inverted_cdf")
        if self.form == "truncated":
            data = data.assign(lower=low, upper=high)
        elif self.form == "constrained":
            data = data.assign(lower=np.round(np.median(low), 0 if self.is_discrete else 2))
        data["y"] = self.outcomes(truth, data, rng)[0]
        if self.form == "censored":
            status = np.select([data["y"] <= low, data["y"] > high], ["left", "right"], "none")
            data = data.assign(y=data["y"].clip(low, high + self.is_discrete), status=status)
            data.loc[status == "right", "y"] = high[status == "right"] + self.is_discrete
        data["weight"] = rng.integers(1, 4, size)
        return data.astype({"y": int}) if self.is_discrete else data

    @property
    def is_discrete(self):
        return self.family.kind != "real"

    def _cdf_at_bounds(self, law, rows):
        below = law.cdf(rows["lower"].to_numpy() - self.is_discrete) if "lower" in rows else 0.0
        return below, law.cdf(rows["upper"].to_numpy()) if "upper" in rows else 1.0

    def log_likelihood(self, theta, rows):
        """Nodes by rows."""
        law = self.law(theta, rows)
        if self.family.kind == "category":
            return np.log(law[:, np.arange(len(rows)), rows["y"].cat.codes])
        if self.family.kind == "counts":
            joint = stats.multinomial if self.name == "multinomial" else stats.dirichlet_multinomial
            shares = {"p" if self.name == "multinomial" else "alpha": law}
            return joint.logpmf(rows[["y0", "y1", "y2"]].to_numpy(), n=TRIALS, **shares)
        y = rows["y"].to_numpy()
        below, above = self._cdf_at_bounds(law, rows)
        found = log_density(law, y) - np.log(above - below)
        if self.form == "censored":
            found = np.where(rows["status"] == "left", np.log(law.cdf(y)), found)
            beyond = 1 - law.cdf(y - self.is_discrete)
            found = np.where(rows["status"] == "right", np.log(beyond), found)
        return found * rows["weight"].to_numpy() if self.form == "weighted" else found

    def probabilities(self, theta, rows):
        law = self.law(theta, rows)
        return law / law.sum(axis=-1, keepdims=True)

    def outcomes(self, theta, rows, rng):
        """One draw for each node and row: uncensored, and within the row's bounds."""
        lower = np.asarray(rows.get("lower", -np.inf))
        upper = np.asarray(rows.get("upper", np.inf))
        draws = np.full((len(theta["x"]), len(rows)), np.nan)
        for attempt in range(REJECTIONS + 1):
            is_waiting = ~((lower <= draws) & (draws <= upper))
            nodes = is_waiting.any(axis=1)
            if not nodes.any():
                break
            law = self.law({name: x[nodes] for name, x in theta.items()}, rows)
            size = nodes.sum(), len(rows)
            if attempt < REJECTIONS:
                tried = law.rvs(size=size, random_state=rng)
            else:  # SciPy's quantiles are slow, so only the few with little mass get them.
                tried = law.ppf(rng.uniform(*self._cdf_at_bounds(law, rows), size))
                tried = tried.clip(lower, upper)
            draws[is_waiting] = tried[is_waiting[nodes]]
        return draws

    def without_outcome(self):
        return self.new[[name for name in ("x", "trials", "lower", "upper") if name in self.new]]


def forms_of(name):
    """Bambi has one function for a response, so trials or categories leave room for no other."""
    return list(FORMS) if FAMILIES[name].kind in ("real", "count") else ["plain"]


def weighted_draws(post):
    """The nodes that carry weight, as Bambi reports them, and their weights."""
    seen = []
    post.expect(lambda theta: seen.append(theta) or np.zeros(len(post.nodes)))
    kept = post.weights > 1e-9
    return {name: x[kept] for name, x in seen[0].items()}, post.weights[kept]


def score_error(case, post):
    """Of `log_predictive`, in nats."""
    theta, weights = weighted_draws(post)
    want = special.logsumexp(case.log_likelihood(theta, case.new), axis=0, b=weights[:, None])
    return float(abs(post.log_predictive(case.new) - want).max())


def prediction_error(case, post):
    """Of a probability, or the largest of a mean, an sd and an interval's end, in sds."""
    theta, weights = weighted_draws(post)
    found = post.predict(case.without_outcome(), prob=0.8, random_seed=0)
    if case.has_categories:
        want = np.tensordot(weights, case.probabilities(theta, case.new), 1)
        return float(abs(found.to_numpy() - want).max())
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(weights), 10_000, p=weights / weights.sum())
    draws = case.outcomes({name: x[chosen] for name, x in theta.items()}, case.new, rng)
    errors = [found["mean"] - draws.mean(axis=0), found["sd"] - draws.std(axis=0)]
    for end, level in (("lower", 0.1), ("upper", 0.9)):
        # A quantile jumps where the outcome has an atom, so any within its error will do.
        ends = np.quantile(draws, [level - 0.012, level + 0.012], axis=0, method="inverted_cdf")
        errors.append(found[end] - found[end].clip(*ends))
    return float(np.nanmax(abs(np.array(errors)) / (draws.std(axis=0) + 1e-9)))
