"""The command's own example: the income and food spending of 235 Belgian households."""

from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import stats

from gposterior._core.types import Array
from gposterior._models.problem import Problem

CREDIT = "Data: Engel (1857), via Koenker and Bassett (1982), Econometrica 50. Public domain."
DESCRIPTION = (
    "Engel's 235 households, standardised: food ~ Normal(a + b income, sigma). The model is "
    "wrong, since the noise grows with income."
)


def problem() -> Problem:
    with files(__package__).joinpath("engel.csv").open() as file:
        table = pd.read_csv(file)
    prior = {"a": stats.norm(0, 2), "b": stats.norm(0, 2), "sigma": stats.halfnorm(0, 2)}
    data = {name: ((x - x.mean()) / x.std(ddof=0)).to_numpy() for name, x in table.items()}
    return Problem(prior, _negative_log_likelihood, data)


def _negative_log_likelihood(theta: dict[str, Array], rows: dict[str, Array]) -> Array:
    residuals = rows["foodexp"][:, None] - theta["a"] - theta["b"] * rows["income"][:, None]
    z = residuals / theta["sigma"]
    return z * z / 2 + np.log(np.sqrt(2 * np.pi) * theta["sigma"])
