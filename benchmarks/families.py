"""Each family and response of Bambi's, through posterior, predict and log_predictive.

The posterior is set against importance sampling on Bambi's own log density. Predictions and scores
are set against SciPy's distributions, in tests/families.py. To run only some, name them, as in
`poisson` or `poisson:censored`.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import special, stats

import gposterior as gpo
from benchmarks.measure import describe_machine, header, quiet_pymc, row
from tests import families

BATCH = 2000
MOST_BATCHES = 20
WANTED_ESS = 1000
LIMITS = {"mean": 0.15, "evidence": 0.15, "score": 1e-6, "prediction": 0.08}


def posterior_errors(model, post):
    """The largest of an unconstrained mean, in sds, and that of the log evidence."""
    pymc_model = model.backend.model
    weights, columns, shapes = post.weights, [], {}
    for variable in pymc_model.free_RVs:
        values = post.nodes.values[variable.name][weights > 0]
        if transform := pymc_model.rvs_to_transforms[variable]:
            values = transform.forward(values, *variable.owner.inputs).eval(mode="FAST_COMPILE")
        shapes[pymc_model.rvs_to_values[variable].name] = values.shape[1:]
        columns.append(values.reshape(len(values), -1))
    points, weights = np.hstack(columns), weights[weights > 0]
    mean, covariance = weights @ points, np.cov(points.T, aweights=weights)

    proposal = stats.multivariate_t(mean, covariance, df=4, seed=0)
    log_density = pymc_model.compile_logp(mode="FAST_COMPILE")
    edges = np.cumsum([x.shape[1] for x in columns])[:-1]

    def at(point):
        parts = zip(shapes.items(), np.split(point, edges), strict=True)
        return float(log_density({name: x.reshape(shape) for (name, shape), x in parts}))

    draws, log_ratios = importance_sample(at, proposal)
    shift = (special.softmax(log_ratios) @ draws - mean) / np.sqrt(np.diag(covariance))
    evidence = special.logsumexp(log_ratios) - np.log(len(draws)) - log_prior_mass(pymc_model)
    return abs(shift).max(), abs(evidence - post.log_evidence)


def importance_sample(log_density, proposal):
    """Draws and their log ratios, in batches until enough of them count."""
    draws = np.empty((0, proposal.dim))
    log_ratios = np.empty(0)
    for _ in range(MOST_BATCHES):
        batch = proposal.rvs(BATCH)
        densities = np.array([log_density(point) for point in batch])
        # Far out, PyMC's mass within a truncation's bounds underflows, and its density is +inf.
        densities[~np.isfinite(densities)] = -np.inf
        draws = np.vstack([draws, batch])
        log_ratios = np.append(log_ratios, densities - proposal.logpdf(batch))
        if 1 / (special.softmax(log_ratios) ** 2).sum() >= WANTED_ESS:
            break
    return draws, log_ratios


def log_prior_mass(pymc_model):
    """PyMC does not normalise the prior of ordered thresholds, and gposterior does."""
    if "threshold" not in pymc_model.named_vars:
        return 0.0
    variable = pymc_model["threshold"]
    if pymc_model.rvs_to_transforms[variable] is None:
        return 0.0
    means, sds = (
        np.broadcast_to(x.eval(), 2) for x in variable.owner.op.dist_params(variable.owner)
    )
    return stats.norm.logcdf((means[1] - means[0]) / np.hypot(*sds))


def verdict(name, form):
    """What came of it, and the errors or the cause."""
    case = families.Case(name, form)
    try:
        model = case.model()
        model.build()
        model.backend.model.logp()
    except (NotImplementedError, TypeError) as error:
        return "Bambi does not take it", str(error)[:60]
    try:
        post = gpo.posterior(model, random_seed=0, progressbar=False)
    except ValueError as error:
        return "refused", str(error)[:100]
    found = [
        *posterior_errors(model, post),
        families.score_error(case, post),
        families.prediction_error(case, post),
    ]
    is_right = all(x < limit for x, limit in zip(found, LIMITS.values(), strict=True))
    return "right" if is_right else "WRONG", found


def main(names):
    describe_machine()
    quiet_pymc()
    warnings.filterwarnings("ignore", module="bambi|numpy|scipy|tests")
    header("family", "response", "verdict", ", ".join(LIMITS))
    verdicts, errors = Counter(), []
    for argument in names:
        name, *forms = argument.split(":")
        for form in forms or families.forms_of(name):
            outcome, detail = verdict(name, form)
            verdicts[outcome] += 1
            if not isinstance(detail, str):
                errors.append(detail)
                detail = ", ".join(f"{x:.2g}" for x in detail)
            row(name, form, outcome, detail)
    print(dict(verdicts), "worst:", dict(zip(LIMITS, np.max(errors, axis=0).round(7), strict=True)))


if __name__ == "__main__":
    main(sys.argv[1:] or families.INSTALLED)
