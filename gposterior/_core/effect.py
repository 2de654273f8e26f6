"""The public `effect`. `_models/effects.py` computes it, once there is a model."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Effect:
    column: str
    low: Any = None
    high: Any = None
    ratio: bool = False

    @property
    def name(self) -> str:
        """Its label in a table."""
        kind = "ratio" if self.ratio else "effect"
        ends = "" if self.low is None else f", {self.low} to {self.high}"
        return f"{kind}({self.column}{ends})"


def effect(column: str, low: Any = None, high: Any = None, *, ratio: bool = False) -> Effect:
    """The average effect of a predictor on the outcome, as a quantity for any `var_names`.

    It is the mean outcome over the data's own rows with the column set to `high`, less that with
    `low`. It goes through a model's interactions, transforms and link, so it is in the outcome's
    units. The rows that it averages over are held fixed.

    Args:
        column: A column of a Bambi model's data, or a PyMC model's `pm.Data`. A column of a matrix
            is named as in `"X[age]"`.
        low: With `high`, the two values to compare. A column with two values needs neither, and
            has them in sorted order. For other numbers the default is the mean slope.
        high: See `low`.
        ratio: Divide the two mean outcomes, in place of subtracting them.

    Examples:
        >>> with pm.Model() as model:
        ...     dose = pm.Data("dose", np.arange(40) % 2)
        ...     rate = pm.math.exp(pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * dose)
        ...     y = pm.Poisson("y", rate, observed=np.tile([10, 30], 20))
        >>> post = gpo.posterior(model, random_seed=1)
        >>> post.summary([gpo.effect("dose"), gpo.effect("dose", ratio=True)])["mean"].round()
        effect(dose)    20.0
        ratio(dose)      3.0
        Name: mean, dtype: float64
    """
    if not isinstance(column, str):
        raise TypeError(f"column must be the name of a column, not a {type(column).__name__}.")
    if (low is None) != (high is None):
        raise ValueError("Give both low and high, or neither.")
    return Effect(column=column, low=low, high=high, ratio=ratio)
