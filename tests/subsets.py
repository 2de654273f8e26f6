"""Exact answers for every subset of a linear regression's predictors.

y = a + X b + noise, with a and each b ~ N(0, scale) and the noise's sd ~ HalfNormal(noise). The
coefficients integrate out, and the noise by quadrature.
"""

import itertools

import numpy as np
from scipy import special


def fit(x, y, scale=1.0, noise=1.0):
    """One class's log evidence, and its coefficients' posterior means with the intercept first."""
    design = np.column_stack([np.ones(len(y)), x])
    u, d, vt = np.linalg.svd(design, full_matrices=False)
    along = u.T @ y
    rest = y @ y - along @ along
    logs = np.log(y.std()) + np.linspace(-4, 1, 401)
    s2 = np.exp(2 * logs)[:, None]
    total = s2 + (scale * d) ** 2
    log_joint = (
        -(np.log(total) + along**2 / total).sum(axis=1) / 2
        - (len(y) - len(d)) * logs
        - rest / s2[:, 0] / 2
        - len(y) * np.log(2 * np.pi) / 2
        + np.log(2 / np.pi) / 2
        - np.log(noise)
        - s2[:, 0] / noise**2 / 2
        + logs
    )
    evidence = special.logsumexp(log_joint) + np.log(logs[1] - logs[0])
    return evidence, vt.T @ (special.softmax(log_joint) @ (scale**2 * d * along / total))


def every_subset(x, y, scale=1.0, noise=1.0):
    """Masks (classes by predictors), log evidences, and means with 0 for what is left out."""
    masks = np.array(list(itertools.product([False, True], repeat=x.shape[1])))
    evidences, means = np.empty(len(masks)), np.zeros(masks.shape)
    for k, mask in enumerate(masks):
        evidences[k], mean = fit(x[:, mask], y, scale, noise)
        means[k, mask] = mean[1:]
    return masks, evidences, means


def log_prior(masks):
    """Size k has mass 1/(k + 1)², spread evenly over its subsets. It is not normalised."""
    sizes = masks.sum(axis=1)
    return -2 * np.log(sizes + 1) - np.log(special.comb(masks.shape[1], sizes))
