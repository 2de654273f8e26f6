"""Another program's draws, with their log-likelihood, as a table of losses.

A trace is an `InferenceData` or a `DataTree`. It needs the groups `posterior` and `log_likelihood`,
and `log_prior`, `observed_data`, `constant_data` and `posterior_predictive` are read if they exist.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values
from gposterior._models.protocols import Layout
from gposterior._models.regression import Columns, frame_of

_FEWEST_DRAWS = 100
_SAMPLE_DIMS = ("chain", "draw")
_BOOKKEEPING = ("lp__", "lprior")
"""Stan and brms keep these among the parameters."""
_NO_LOG_LIKELIHOOD = (
    "The trace has no log_likelihood group, which must hold each row's log-likelihood at each "
    "draw. In PyMC call pm.compute_log_likelihood(trace), and in Bambi "
    "model.compute_log_likelihood(trace). In Stan compute log_lik in generated quantities. With "
    "ArviZ's converters pass log_likelihood='log_lik', or log_likelihood=True for NumPyro."
)


def is_trace(candidate: Any) -> bool:
    return hasattr(getattr(candidate, "posterior", None), "data_vars")


def group_of(trace: Any, name: str) -> dict[str, Any]:
    """Its labelled arrays by name."""
    group = getattr(trace, name, None)
    return {} if group is None else {str(key): group[key] for key in group.data_vars}


class TraceLosses:
    """Its experts are the draws, with the chains end to end."""

    def __init__(self, trace: Any) -> None:
        posterior = group_of(trace, "posterior")
        terms = group_of(trace, "log_likelihood")
        if not terms:
            raise ValueError(_NO_LOG_LIKELIHOOD)
        self.chains, self.length = _chains_and_length(posterior)
        self.experts = pd.RangeIndex(self.chains * self.length)
        self.values = self._drawn(posterior, "posterior")
        _require_finite(self.values)

        self.rows = Rows(_row_labels(terms))
        self._terms = self._drawn(terms, "log_likelihood")
        self._require_finite_terms()
        self.log_priors = self._drawn(group_of(trace, "log_prior"), "log_prior")
        if not self.log_priors and "lprior" in self.values:
            self.log_priors = {"lprior": self.values["lprior"]}
        divergent = group_of(trace, "sample_stats").get("diverging")
        self.divergences = 0 if divergent is None else int(divergent.sum())

        self._observed = {k: x.to_numpy() for k, x in group_of(trace, "observed_data").items()}
        self._constants = {k: x.to_numpy() for k, x in group_of(trace, "constant_data").items()}
        self._predictive = group_of(trace, "posterior_predictive")
        self._layout = self._layout_of(posterior | terms)

    def _drawn(self, arrays: dict[str, Any], group: str) -> dict[str, Array]:
        drawn = {}
        for name, array in arrays.items():
            shape = tuple(array.sizes.get(dim) for dim in _SAMPLE_DIMS)
            if shape != (self.chains, self.length):
                raise ValueError(
                    f"{name!r} of the trace's {group} has {shape} chains and draws, and the "
                    f"posterior has {(self.chains, self.length)}. Thin or cut all groups alike."
                )
            drawn[name] = _end_to_end(array)
        return drawn

    def _require_finite_terms(self) -> None:
        for name, term in self._terms.items():
            is_faulty = ~np.isfinite(term).reshape(len(term), len(self.rows), -1).all(axis=(0, 2))
            if is_faulty.any():
                raise ValueError(
                    f"The log-likelihood {name!r} is NaN or infinite in {is_faulty.sum():,} of its "
                    f"rows, first in row {self.rows.labels[is_faulty.argmax()]}. If those outcomes "
                    "are missing, select the other rows with trace.sel or trace.isel. Otherwise "
                    "check the code that computes it."
                )

    def _layout_of(self, arrays: dict[str, Any]) -> Layout:
        dims = {name: _own_dims(x) for name, x in arrays.items()}
        coords = {dim: x.get_index(dim) for name, x in arrays.items() for dim in dims[name]}
        by_row = [name for name, x in self.values.items() if x.shape[1:2] == (len(self.rows),)]
        hidden = [name for name in self.values if name in (*by_row, *_BOOKKEEPING)]
        return Layout(dims, coords, hidden=hidden if len(hidden) < len(self.values) else [])

    def losses(self, values: Values, start: int, stop: int) -> Array:
        size = len(self.experts)
        spans = (x[:, start:stop].reshape(size, stop - start, -1) for x in self._terms.values())
        return -np.sum([x.sum(axis=2, dtype=float) for x in spans], axis=0).T

    def totals(self) -> Array:
        sums = [x.reshape(len(x), -1).sum(axis=1, dtype=float) for x in self._terms.values()]
        return -np.sum(sums, axis=0)

    def layout(self) -> Layout:
        return self._layout

    def reported(self, values: Values) -> Values:
        return values

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, Array]:
        return {}

    def observed(self) -> dict[str, Array]:
        return self._observed

    def columns(self) -> Columns:
        """Stan's converters put all the data among the observed."""
        data = self._observed | self._constants
        outcomes = (*self._terms, self.outcome_name())
        predictors = {name: x for name, x in data.items() if name not in outcomes}
        labels = self.rows.labels
        return Columns(predictors=frame_of(predictors, labels), others=frame_of({}, labels))

    def outcome_name(self) -> str | None:
        """Of the observed variable, if there is one, and it has one entry for each row."""
        by_row = list(frame_of(self._observed, self.rows.labels))
        named = [name for name in by_row if name in (*self._terms, *self._predictive)] or by_row
        return named[0] if len(named) == 1 == len(self._terms) else None

    def simulated_outcomes(self) -> Array | None:
        """Draws by rows."""
        arrays = list(self._predictive.values())
        if self.outcome_name() in self._predictive:
            arrays = [self._predictive[str(self.outcome_name())]]
        if len(arrays) != 1 or not self.outcome_name():
            return None
        draws = _end_to_end(arrays[0])
        return draws if draws.shape[1:] == (len(self.rows),) else None


def _own_dims(array: Any) -> list[str]:
    return [str(dim) for dim in array.dims if dim not in _SAMPLE_DIMS]


def _end_to_end(array: Any) -> Array:
    values = array.transpose(*_SAMPLE_DIMS, ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def _chains_and_length(posterior: dict[str, Any]) -> tuple[int, int]:
    sizes: dict[str, int] = next((x.sizes for x in posterior.values()), {})
    if not set(_SAMPLE_DIMS) <= set(sizes):
        raise ValueError("The trace's posterior needs variables with the dims 'chain' and 'draw'.")
    draws = sizes["chain"] * sizes["draw"]
    if draws < _FEWEST_DRAWS:
        raise ValueError(f"The trace has {draws} draws, and {_FEWEST_DRAWS} or more are needed.")
    return sizes["chain"], sizes["draw"]


def _require_finite(values: dict[str, Array]) -> None:
    for name, array in values.items():
        if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
            raise ValueError(
                f"The trace's draws of {name!r} are not all finite numbers. Check the fit, or "
                "drop that variable from the posterior group."
            )


def _row_labels(terms: dict[str, Any]) -> pd.Index:
    """A row is one entry of the first axis of every term."""
    axes = {}
    for name, array in terms.items():
        dims = _own_dims(array)
        if not dims:
            raise ValueError(
                f"The log-likelihood {name!r} has one value for each draw. It must have one for "
                "each row, so compute it without summing over the rows."
            )
        axes[name] = array.get_index(dims[0])
    # ArviZ makes up names such as y_dim_0, which say nothing of what the rows are.
    named = [x for x in axes.values() if "_dim_" not in str(x.name)]
    sizes = {name: f"{len(x):,} along {x.name!r}" for name, x in axes.items()}
    if len({len(x) for x in axes.values()}) > 1 or len({x.name for x in named}) > 1:
        raise ValueError(
            f"The trace has several log-likelihoods whose rows cannot be matched: {sizes}. If they "
            "are independent, join them end to end as one variable of that group. To hold one of "
            "them fixed, like a prior, drop it from the group."
        )
    labels: pd.Index = next(iter([*named, *axes.values()]))
    is_numbering = np.array_equal(labels, np.arange(len(labels)))
    return pd.RangeIndex(len(labels)) if is_numbering else labels.rename(None)
