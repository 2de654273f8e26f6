"""The public `select`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gposterior._core.arguments import generator
from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Eta, RangeArgument, Seed
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import is_trace
from gposterior._nodes.ladder import Ladder
from gposterior._selection.build import selection_of
from gposterior._selection.family import Family
from gposterior._selection.reliability import of_selection
from gposterior._selection.result import Selection
from gposterior._selection.search import search
from gposterior._selection.terms.call import select_terms
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.result import TermSelection, of_term_selection


def select(
    classes: Sequence[Any] | Mapping[Any, Any] | Callable[[int], Any] | TermFamily,
    method: Method = "bayes",
    *,
    eta: Eta = None,
    loss_range: RangeArgument = None,
    robustness: float | None = None,
    max_classes: int | None = None,
    class_prior: Any = None,
    nodes: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Selection:
    """One posterior over a union of classes, where class m has prior mass ∝ 1/m².

    An endless family is followed until six classes in a row, or a third as many as came before
    them, each hold under 0.1% of the weight, and probes up to four times as far show no gain.
    That is a heuristic.

    Args:
        classes: A list (labelled 1, 2, …), a dict, or a function of m = 1, 2, … that may return
            None to end the family. A class is a table, a `Problem` or a PyMC model. Or what
            `nested` or `subsets` returns.
        method: With `eta` and `loss_range`, as in `posterior`.
        eta: The learning rate.
        loss_range: The range that losses are clipped to.
        robustness: As in `posterior`. All the classes take the rate of the best.
        max_classes: Visit no more than this. For a function the default is 100.
        class_prior: `"equal"`, or other weights for the classes: a list, a dict by label, or a
            function of m. For `nested` and `subsets` they weigh the sizes k = m - 1 = 0, 1, ….
        nodes: The effective sample size to reach in each class that matters, 4000 by default.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work.
        executor: A `concurrent.futures.Executor` or a Dask `Client`.

    Examples:
        Is the mean zero?

        >>> null = gpo.Problem({}, lambda theta, y: y[:, None] ** 2 / 2, [1.0])
        >>> free = gpo.Problem(stats.norm(0, 1), lambda x, y: (y[:, None] - x) ** 2 / 2, [1.0])
        >>> classes = {"zero": null, "free": free}
        >>> selection = gpo.select(classes, class_prior="equal", random_seed=1)
        >>> selection.probabilities.round(2).to_dict()
        {'zero': 0.52, 'free': 0.48}
    """
    strategy = Strategy.of(method, eta, loss_range, robustness)
    if is_trace(nodes):
        raise TypeError("select takes a budget as nodes=. A trace belongs to one model.")
    rng = generator(random_seed)
    ladder = Ladder(rng, nodes, as_executor(executor))
    if isinstance(classes, TermFamily):
        if max_classes is not None:
            raise TypeError("max_classes does not apply to nested or subsets. Name fewer terms.")
        with long_call(progressbar):
            terms = select_terms(classes, strategy, class_prior, ladder, rng, progressbar)
        warn(of_term_selection(terms), terms.strategy.name)
        return TermSelection(terms)

    family = Family(classes, class_prior, max_classes)
    with long_call(progressbar):
        posterior = search(family, ladder, strategy, rng)
        data = selection_of(family, posterior, ladder, progressbar)
    warn(of_selection(data), data.strategy.name)
    return Selection(data)
