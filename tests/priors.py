"""Priors to sweep, each against plain Monte Carlo on its own library's draws."""

import warnings

import numpy as np
from scipy import stats

import gposterior as gpo

DRAWS = 20_000
COV = np.array([[1.0, 0.4, 0.0], [0.4, 2.0, 0.3], [0.0, 0.3, 0.5]])
RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)
NOT_PRIORS = {
    "Continuous",
    "Discrete",
    "Distribution",
    "SymbolicRandomVariable",
    "DensityDist",
    "Simulator",
    "Flat",
    "HalfFlat",
    "Lognormal",
    "WishartBartlett",
}


def pymc_priors():
    import pymc as pm

    normal = pm.Normal.dist
    arguments = {
        "AsymmetricLaplace": lambda: dict(kappa=2, mu=0, b=1),
        "AR": lambda: dict(rho=[0.5], sigma=1, init_dist=normal(), steps=3),
        "CAR": lambda: dict(mu=np.zeros(4), W=RING, alpha=0.8, tau=2),
        "Categorical": lambda: dict(p=[0.2, 0.5, 0.3]),
        "Censored": lambda: dict(dist=normal(), lower=0, upper=None),
        "CustomDist": lambda: dict(dist=lambda size: pm.math.exp(normal(size=size))),
        "Dirichlet": lambda: dict(a=[1.0, 2.0, 3.0]),
        "DirichletMultinomial": lambda: dict(n=5, a=[1.0, 2.0, 3.0]),
        "EulerMaruyama": lambda: dict(
            dt=0.5, sde_fn=lambda x, a: (a * x, 1.0), sde_pars=(-0.5,), init_dist=normal(), steps=3
        ),
        "GARCH11": lambda: dict(omega=0.5, alpha_1=0.3, beta_1=0.3, initial_vol=1.0, steps=3),
        "GaussianRandomWalk": lambda: dict(mu=0.2, sigma=1, init_dist=normal(), steps=3),
        "ICAR": lambda: dict(W=RING),
        "Interpolated": lambda: dict(
            x_points=np.arange(4.0), pdf_points=np.array([0.1, 2, 1, 0.5])
        ),
        "KroneckerNormal": lambda: dict(mu=np.zeros(4), covs=[COV[:2, :2], COV[1:, 1:]], sigma=0.3),
        "LKJCholeskyCov": lambda: dict(
            n=3, eta=2, sd_dist=pm.LogNormal.dist(size=3), compute_corr=False
        ),
        "LKJCorr": lambda: dict(n=3, eta=2),
        "MatrixNormal": lambda: dict(mu=np.zeros((2, 2)), rowcov=COV[:2, :2], colcov=COV[1:, 1:]),
        "Mixture": lambda: dict(w=[0.3, 0.7], comp_dists=[normal(-2, 1), pm.Laplace.dist(2, 1)]),
        "Multinomial": lambda: dict(n=5, p=[0.2, 0.5, 0.3]),
        "MvGaussianRandomWalk": lambda: dict(
            mu=np.zeros(2), cov=COV[:2, :2], steps=2, init_dist=pm.MvNormal.dist(0, np.eye(2))
        ),
        "MvNormal": lambda: dict(mu=np.ones(3), cov=COV),
        "MvStudentT": lambda: dict(nu=5, mu=np.ones(3), scale=COV),
        "MvStudentTRandomWalk": lambda: dict(
            nu=5,
            mu=np.zeros(2),
            scale=COV[:2, :2],
            steps=2,
            init_dist=pm.MvNormal.dist(0, np.eye(2)),
        ),
        "NormalMixture": lambda: dict(w=[0.3, 0.7], mu=[-2, 2], sigma=1),
        "OrderedLogistic": lambda: dict(eta=0.3, cutpoints=[-1.0, 1.0]),
        "OrderedMultinomial": lambda: dict(eta=0.3, cutpoints=[-1.0, 1.0], n=5),
        "OrderedProbit": lambda: dict(eta=0.3, cutpoints=[-1.0, 1.0]),
        "RandomWalk": lambda: dict(
            innovation_dist=pm.Laplace.dist(0, 1), init_dist=normal(), steps=3
        ),
        "StickBreakingWeights": lambda: dict(alpha=2.0, K=3),
        "Truncated": lambda: dict(dist=pm.Gamma.dist(2, 1), lower=1, upper=4),
        "Wishart": lambda: dict(nu=5, V=COV[:2, :2]),
        "ZeroSumNormal": lambda: dict(sigma=1.5, shape=4),
    }
    plain = {
        "Bernoulli": (0.3,),
        "Beta": (2, 3),
        "BetaBinomial": (2, 3, 8),
        "Binomial": (8, 0.3),
        "Cauchy": (0, 1),
        "ChiSquared": (3,),
        "DiracDelta": (1.0,),
        "DiscreteUniform": (2, 7),
        "DiscreteWeibull": (0.8, 1.2),
        "Exponential": (2,),
        "Gamma": (2, 3),
        "Geometric": (0.3,),
        "Gumbel": (0, 1),
        "HalfCauchy": (2,),
        "HalfNormal": (2,),
        "HalfStudentT": (4, 2),
        "HurdleGamma": (0.5, 2, 2),
        "HurdleLogNormal": (0.5, 0, 1),
        "HurdleNegativeBinomial": (0.6, 3, 2),
        "HurdlePoisson": (0.6, 3),
        "HyperGeometric": (20, 8, 6),
        "InverseGamma": (3, 2),
        "Kumaraswamy": (2, 3),
        "Laplace": (0, 1),
        "LogNormal": (0, 1),
        "Logistic": (0, 1),
        "LogitNormal": (0, 1),
        "Moyal": (0, 1),
        "NegativeBinomial": (3, 2),
        "Normal": (1, 2),
        "Pareto": (3, 1),
        "Poisson": (3,),
        "PolyaGamma": (1, 0.5),
        "Rice": (2, 1),
        "SkewNormal": (2, 0, 1),
        "SkewStudentT": (3, 5),
        "StudentT": (4,),
        "Triangular": (0, 3, 1),
        "Uniform": (-1, 3),
        "VonMises": (1, 0.5),
        "Wald": (1, 2),
        "Weibull": (2, 1),
        "ZeroInflatedBinomial": (0.6, 8, 0.4),
        "ZeroInflatedNegativeBinomial": (0.6, 3, 2),
        "ZeroInflatedPoisson": (0.6, 3),
    }
    arguments["ExGaussian"] = lambda: dict(mu=0, sigma=1, nu=2)
    arguments["TruncatedNormal"] = lambda: dict(mu=0, sigma=1, lower=0.5, upper=3)
    made = {k: lambda k=k, x=x: getattr(pm, k)("x", **x()) for k, x in arguments.items()}
    return made | {k: lambda k=k, x=x: getattr(pm, k)("x", *x) for k, x in plain.items()}


def unlisted_pymc():
    import pymc as pm

    return sorted(set(pm.distributions.__all__) - set(pymc_priors()) - NOT_PRIORS)


def scipy_priors():
    from scipy.stats._distr_params import distcont, distdiscrete

    families = {name: x for name, x in [*distcont, *distdiscrete] if isinstance(name, str)}
    made = {k: lambda k=k, x=x: getattr(stats, k)(*x) for k, x in families.items()}
    return made | {
        "vonmises, shifted": lambda: stats.vonmises(0.5, loc=2.5),
        "multivariate_normal": lambda: stats.multivariate_normal(np.ones(3), COV),
        "multivariate_t": lambda: stats.multivariate_t(np.ones(3), COV, df=5),
        "dirichlet": lambda: stats.dirichlet([1.0, 2.0, 3.0]),
        "wishart": lambda: stats.wishart(5, COV[:2, :2]),
        "invwishart": lambda: stats.invwishart(5, COV[:2, :2]),
        "matrix_normal": lambda: stats.matrix_normal(np.zeros((2, 2))),
        "multinomial": lambda: stats.multinomial(5, [0.2, 0.8]),
        "dirichlet_multinomial": lambda: stats.dirichlet_multinomial([1.0, 2.0], 5),
        "multivariate_hypergeom": lambda: stats.multivariate_hypergeom([5, 6], 4),
        "vonmises_fisher": lambda: stats.vonmises_fisher([0, 1.0], 2),
        "uniform_direction": lambda: stats.uniform_direction(3),
        "ortho_group": lambda: stats.ortho_group(2),
        "normal_inverse_gamma": lambda: stats.normal_inverse_gamma(),
        "rv_histogram": lambda: stats.rv_histogram(([1, 0, 3], [0.0, 1, 2, 3]), density=True),
        "rv_discrete": lambda: stats.rv_discrete(values=([0.5, 1, 4], [0.2, 0.3, 0.5])),
        "Normal": lambda: stats.Normal(mu=1, sigma=2),
        "Uniform": lambda: stats.Uniform(a=1, b=2),
        "truncate": lambda: stats.truncate(stats.Normal(), lb=0),
        "exp": lambda: stats.exp(stats.Normal(sigma=0.5)),
        "log": lambda: stats.log(stats.Uniform(a=1, b=2)),
        "abs": lambda: stats.abs(stats.Normal(mu=1)),
        "shifted and scaled": lambda: 2 * stats.Normal() + 1,
        "order_statistic": lambda: stats.order_statistic(stats.Normal(), r=2, n=5),
        "make_distribution": lambda: stats.make_distribution(stats.gamma)(a=2),
        "Mixture": lambda: stats.Mixture([stats.Normal(mu=-2), stats.Normal(mu=2)]),
    }


def projection(draws):
    """A direction, and the centre and scale of the draws along it."""
    flat = draws.reshape(len(draws), -1)
    direction = np.linspace(1, 2, flat.shape[1])
    low, centre, high = np.quantile(flat @ direction, [0.1, 0.5, 0.9])
    return direction, centre, (high - low) / 2 or 1.0


def verdict(fit, draws, squashed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gpo.ReliabilityWarning)
        try:
            post = fit()
        except (ValueError, TypeError) as error:
            return f"refused: {error}"
    values = squashed(draws)
    likelihoods = stats.norm.pdf(0.6, values, 0.5)
    weights, evidence = likelihoods / likelihoods.sum(), np.log(likelihoods.mean())
    error = np.hypot(
        likelihoods.std() / likelihoods.mean() / len(draws) ** 0.5, post.log_evidence_error
    )
    mean = weights @ values
    sd, size = np.sqrt(weights @ (values - mean) ** 2), 1 / (weights @ weights)
    misses = (
        (post.log_evidence - evidence) / error,
        (post.expect(lambda x: squashed(x["x"])) - mean) / (sd * np.sqrt(1 / size + 2 / post.ess)),
    )
    if doubts := [str(x.message) for x in caught if x.category is gpo.ReliabilityWarning]:
        return f"warned: {doubts[0]}"
    return "right" if np.abs(misses).max() < 4.5 else f"WRONG: by {np.round(misses, 1)} errors"


def check_pymc(name):
    import pymc as pm

    with pm.Model() as model:
        try:
            x = pymc_priors()[name]()
        except Exception as error:
            return f"not available: {error}"
        try:
            draws = pm.draw(x, DRAWS, random_seed=1)
        except Exception:
            draws = np.random.default_rng(1).random((DRAWS, *x.type.shape))
        direction, centre, scale = projection(draws)
        pm.Normal(
            "y", pm.math.tanh(((x.ravel() * direction).sum() - centre) / scale), 0.5, observed=0.6
        )

    def squashed(x):
        return np.tanh((x.reshape(len(x), -1) @ direction - centre) / scale)

    return verdict(lambda: gpo.posterior(model, random_seed=0), draws, squashed)


def check_scipy(name):
    prior, rng = scipy_priors()[name](), np.random.default_rng(1)
    if name == "vonmises, shifted":  # Its draws are wrapped around 0, and its density is not.
        draws = 2.5 + rng.vonmises(0, 0.5, DRAWS)
    elif hasattr(prior, "sample"):
        draws = prior.sample(DRAWS, rng=rng)
    else:
        draws = (
            np.array(prior.rvs(size=2000, random_state=rng))
            if hasattr(prior, "rvs")
            else rng.random(9)
        )
    direction, centre, scale = projection(draws)

    def squashed(x):
        return np.tanh((x.reshape(len(x), -1) @ direction - centre) / scale)

    def fit():
        problem = gpo.Problem(
            {"x": prior}, lambda x, _: -stats.norm.logpdf(0.6, squashed(x["x"]), 0.5)
        )
        return gpo.posterior(problem, nodes=1000, random_seed=0)

    return verdict(fit, draws, squashed)
