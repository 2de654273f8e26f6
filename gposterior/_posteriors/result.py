"""`Posterior`, the public face of one method's weights on a set of nodes.

Its methods hold the documentation, and hand the record to the modules that do the work. Those that
need ArviZ or Matplotlib import them late, so that `import gposterior` stays fast.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gposterior._core.arguments import generator
from gposterior._core.diagnostics import warn
from gposterior._core.effect import Effect
from gposterior._core.loss import LossRange
from gposterior._core.process import settings_kept
from gposterior._core.types import Array, Quantity, Seed, VarNames, frozen
from gposterior._core.vectors.weights import effective_size
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._fits.fit import Fit
from gposterior._fits.fragility import fragility_table
from gposterior._fits.influence import influence_table
from gposterior._fits.sandwich.table import sandwich_of
from gposterior._nodes.nodes import Nodes, public
from gposterior._posteriors import draws, predict, printing, reliability, risk, tables
from gposterior._posteriors.fit.build import fit_of
from gposterior._posteriors.quantities import at_reported
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.saving import given_model, restored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Posterior(Result[PosteriorData], display=printing.posterior_display):
    """Weights on nodes, as `posterior`, `Run.posterior` and the other results give them.

    Examples:
        >>> post = gpo.posterior([[0, 1, 4]], "chi2", eta=1)
        >>> post.weights.round(4)
        array([0.5833, 0.4167, 0.    ])
        >>> round(post.ess, 2)
        1.95
    """

    _usual_fit: Fit | None = None

    @property
    def nodes(self) -> Nodes:
        """The nodes that the weights are on."""
        return public(data_of(self).nodes)

    @property
    def log_weights(self) -> Array:
        """The logarithms of the weights, which do not underflow."""
        return frozen(data_of(self).log_weights)

    @property
    def weights(self) -> Array:
        """One weight for each node. They sum to one."""
        return data_of(self).weights

    @property
    def eta(self) -> float:
        """The learning rate of these weights, η for round T + 1. NaN for a method that has none."""
        return data_of(self).eta

    @property
    def loss_range(self) -> LossRange:
        """The range that losses were clipped to, if any."""
        return data_of(self).strategy.loss_range

    @property
    def ess(self) -> float:
        """The effective sample size, 1/Σw²."""
        return effective_size(self.log_weights)

    @property
    def kl(self) -> float:
        """The Kullback–Leibler divergence from the prior, in nats."""
        return tables.kl(data_of(self))

    @property
    def log_evidence(self) -> float:
        """log E exp(-ηL) under the prior, for `bayes`, `hedge` and `adahedge`. Otherwise NaN."""
        return data_of(self).log_evidence

    @property
    def log_evidence_error(self) -> float:
        """The Monte Carlo error of `log_evidence`: zero for a table, and NaN for a grid."""
        return tables.evidence_error(data_of(self))

    def expect(self, fn: Quantity) -> Any:
        """The posterior mean of `fn(theta)`, which returns an array with the nodes first.

        `theta` is what a loss gets. For a PyMC model it is a dict of the free variables, and for
        a table it holds the experts' positions. Nodes of zero weight do not count.
        """
        data = data_of(self)
        if isinstance(fn, Effect):
            table = tables.summary(data, fn)
            return table["mean"].to_numpy() if len(table) > 1 else float(table["mean"].iloc[0])
        result = at_reported(fn, draws.reported(data))
        has_weight = self.weights > 0
        mean = np.tensordot(self.weights[has_weight], result[has_weight], axes=1)
        return mean if mean.ndim else float(mean)

    def summary(self, var_names: VarNames = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Each parameter's `mean`, `sd`, central interval (`lower`, `upper`) and `mcse`.

        For experts that have no parameter values: each one's `weight`, `prior` and total `loss`.

        Args:
            var_names: Variables, such as `"beta"`, or entries, such as `"beta[0]"`. It also
                takes *quantities*, here and in every call: a function as for `expect`, an `effect`,
                a dict of those by name, or a list that mixes them with names.
            prob: The mass of the interval.
        """
        return tables.summary(data_of(self), var_names, prob)

    def diagnostics(self) -> dict[str, float]:
        """`ess`, `pareto_k`, `max_weight`, `zero_share` and the number of `nodes`.

        `pareto_k` is NaN where the weights are tied, or too few to have a tail.
        """
        return {
            "ess": self.ess,
            "pareto_k": reliability.pareto_k(self.log_weights),
            "max_weight": float(self.weights.max()),
            "zero_share": float(np.mean(self.log_weights == -np.inf)),
            "nodes": len(self.nodes),
        }

    @settings_kept()
    def log_predictive(self, rows: Any) -> pd.Series:
        """log E exp(-loss) of each new row: for a likelihood, its log predictive density.

        Args:
            rows: New data in the form of the problem's. For a PyMC model, a dict or DataFrame of
                values for its `pm.Data`, the observations among them. For a table, more rounds.
        """
        return predict.log_predictive([(1.0, data_of(self))], rows)

    @settings_kept()
    def predict(
        self, rows: Any, *, prob: float = 0.9, calibrated: bool = False, random_seed: Seed = None
    ) -> pd.DataFrame:
        """The `mean`, `sd` and interval (`lower`, `upper`) of each new row's outcome.

        A mean or sd that does not exist is NaN. For an outcome that is a category, the columns
        are the categories, and hold their probabilities.

        Args:
            rows: A DataFrame, or a dict of values for the model's `pm.Data`. It needs no outcome.
            prob: The mass of the interval.
            calibrated: Size the intervals by how far the data's own rows fell from their
                leave-one-out predictions. They then cover about `prob` of new rows that are like
                the old, even if the model is wrong.
            random_seed: For the simulation of outcomes.
        """
        mixture = [(1.0, data_of(self))]
        return predict.predict(mixture, rows, prob, calibrated, generator(random_seed))

    @settings_kept()
    def influence(self, var_names: VarNames = None, *, cluster: Any = None) -> pd.DataFrame:
        """How far each row moves each quantity: the posterior mean with it, less that without it.

        Args:
            var_names: As in `summary`.
            cluster: One label for each row, or a column's name, to leave out whole clusters.
        """
        return influence_table(self._fit("influence", var_names, cluster))

    @settings_kept()
    def sandwich(
        self,
        var_names: VarNames = None,
        *,
        cluster: Any = None,
        time: Any = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Intervals that hold even if the model is wrong.

        `robust_sd` is how much the `mean` would vary between data sets, and `mcse` its Monte Carlo
        error. `lower` and `upper` are the t interval on `df` degrees of freedom. Where it does not
        hold they are NaN, and `note` says why. In a hierarchy, the model's groups are the
        independent units.

        Args:
            var_names: As in `summary`.
            cluster: One label for each row, or a column's name, where rows that share a label may
                depend on each other. Two ways at once are a list of two names, a DataFrame or an
                (n, 2) array.
            time: By default rows are tested for dependence on their neighbours. `True` allows for
                it with no test, and `False` rules it out. Labels or a column's name give each
                row's time.
            prob: The coverage of the interval.
        """
        return sandwich_of(self._fit("sandwich", var_names, cluster, time)).table(prob)

    @settings_kept()
    def fragility(
        self, var_names: VarNames = None, *, cluster: Any = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """The fewest rows that were found to carry each conclusion, up to a tenth of them.

        Each quantity has two `change`s: its mean takes the other `"sign"`, or 0 moves into or out
        of its credible `"interval"`. `count` and `rows` say what must be left out, and `mean`,
        `lower` and `upper` are the posterior's without that. `count` is NaN if none were found.
        Any weak result is fragile, under a right model too.

        Args:
            var_names: As in `summary`.
            cluster: One label for each row, or a column's name, to leave out whole clusters.
            prob: The mass of the interval.
        """
        return fragility_table(self._fit("fragility", var_names, cluster), prob)

    def _fit(self, what: str, var_names: VarNames, cluster: Any, time: Any = None) -> Fit:
        """The usual one is kept, so that these three calls share their work."""
        data = data_of(self)
        if not data.has_values:
            raise ValueError("Influence needs parameters, and these experts have only labels.")
        if any(x is not None for x in (var_names, cluster, time)):
            return fit_of(data, what, var_names, cluster, time)
        if self._usual_fit is None:
            self._usual_fit = fit_of(data, what)
        return self._usual_fit

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_usual_fit"}

    @settings_kept()
    def risk_bound(self, delta: float = 0.05) -> float:
        """With probability 1 - `delta`, a draw's expected loss on a new row is at most this.

        The rows must be independent, and the loss in [0, 1] or on a `loss_range` that was fixed
        beforehand. The bound is then in the rescaled units. For a class of a `Selection` it counts
        that class's prior mass, so it holds even if the data chose the class.

        Examples:
            >>> losses = np.random.default_rng(0).random((1000, 20)) < 0.1
            >>> round(gpo.posterior(losses).risk_bound(), 2)
            0.14
        """
        return risk.risk_bound(data_of(self), delta)

    @settings_kept()
    def to_arviz(self, *, log_likelihood: bool = True, random_seed: Seed = 0) -> Any:
        """The installed ArviZ's container: an `InferenceData` or a `DataTree`.

        `posterior` is one chain of resampled draws, no more of them than the weights are worth.
        The group `weighted_nodes` holds the nodes, `log_mass` and `log_weight` themselves.

        Args:
            log_likelihood: Include minus the loss of each draw and round, as `az.loo` needs.
            random_seed: For the resampling, which by default is the same every time.
        """
        from gposterior._posteriors.export import export

        return export(data_of(self), log_likelihood, generator(random_seed))

    @settings_kept()
    def plot(self, var_names: VarNames = None, *, axes: Any = None) -> "Figure":
        """The weighted marginals, or the heaviest experts. Past 12 parameters, their intervals.

        Every plot shows the free parameters unless `var_names` says otherwise, draws into `axes`
        if you give enough of them, and returns the figure.
        """
        from gposterior._posteriors.plots.marginals import plot_marginals

        data = data_of(self)
        return plot_marginals({data.strategy.name: data}, var_names, axes)

    @settings_kept()
    def plot_weights(self, *, axes: Any = None) -> "Figure":
        """Three panels: the sorted weights, their Pareto tail, and weight against loss."""
        from gposterior._posteriors.plots.weights import plot_weights

        return plot_weights(data_of(self), axes)


@opens("Posterior")
def _opened(data: PosteriorData, request: Request) -> Posterior:
    warn(reliability.of_posterior(data), request.name)
    return Posterior(restored(data, given_model(request), request))
