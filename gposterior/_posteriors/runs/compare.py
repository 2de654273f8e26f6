"""The public call `compare`, and how it reads its list of methods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Eta, RangeArgument, Seed
from gposterior._files.result import data_of
from gposterior._methods.regularizer import Regularizer
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.problem import as_evaluator
from gposterior._nodes import flat
from gposterior._nodes.adapt import prepare_nodes
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors.calibration.result import Calibration
from gposterior._posteriors.runs.build import runs_of
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._posteriors.runs.reliability import of_run


def compare(
    problem: Any,
    methods: Iterable[Any] | Mapping[str, Any] = ("bayes", "hedge", "chi2", "abnormal"),
    *,
    eta: Eta = None,
    loss_range: RangeArgument = "auto",
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Comparison:
    """Run several methods on the same nodes, and score them all on the same loss.

    Args:
        problem: As in `posterior`, as are the arguments after `loss_range`.
        methods: A list of entries, or a dict of them under your own labels. An entry is a method's
            name, a `Regularizer`, a `Calibration`, or a dict with `"method"` and, if you like,
            `"eta"`, `"loss_range"` and `"robustness"`.
        eta: The rate of every entry that has none of its own, but for `bayes` and the methods
            that have no rate. By default it is `"adaptive"` under `loss_range="auto"`.
        loss_range: The range that all are scored on. It is also what they play on, but for
            `bayes`, which plays on the raw loss, and for entries that have a range or a robustness
            of their own.
        nodes: A budget, `Nodes`, or a trace.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work.
        executor: A `concurrent.futures.Executor` or a Dask `Client`.

    Examples:
        >>> losses = np.random.default_rng(0).random((200, 5))
        >>> methods = {"Bayes": "bayes", "tempered": {"method": "bayes", "eta": 0.1}}
        >>> gpo.compare(losses, methods).table["eta"].to_dict()
        {'Bayes': 1.0, 'tempered': 0.1}
    """
    Strategy.of("hedge", eta)  # It refuses a wrong rate, even if no entry would take it.
    scoring = Strategy.of("bayes", None, loss_range)
    entries = _entries(methods, eta, loss_range)
    with long_call(progressbar):
        model = as_evaluator(problem)
        model.rows.require_order("compare")
        notes: list[str] = []
        if flat.is_flat(model):
            entries, scoring, notes = _under_flat_prior(model, entries, scoring)
        on_nodes, (*strategies, scoring) = prepare_nodes(
            model,
            list(entries.values()),
            unwrapped(nodes),
            random_seed,
            as_executor(executor),
            online=True,
            scoring=scoring,
        )
        played = zip(entries, runs_of(on_nodes, strategies, scoring), strict=True)
        runs = {label: replace(run, notes=[*notes, *run.notes]) for label, run in played}
    for label, run in runs.items():
        warn(of_run(run), label)
    return Comparison(runs)


def _under_flat_prior(
    model: Evaluator, entries: dict[str, Strategy], scoring: Strategy
) -> tuple[dict[str, Strategy], Strategy, list[str]]:
    """The entries that can be played, what they are scored on, and a note on the others."""
    allowed = {label: x for label, x in entries.items() if flat.allows(x)}
    if not scoring.auto_range:
        flat.require_allowed(model, scoring)
    if not allowed:
        for strategy in entries.values():
            flat.require_allowed(model, strategy)
    notes = []
    if left_out := ", ".join(label for label in entries if label not in allowed):
        notes.append(f"Left out, since they need a proper prior: {left_out}. {flat.PROPER_PRIOR}")
    return allowed, BAYES, notes


def _entries(methods: Any, eta: Eta, loss_range: RangeArgument) -> dict[str, Strategy]:
    """The user's `methods` as strategies, each under its label."""
    if isinstance(methods, str | Regularizer | Calibration):
        methods = [methods]
    if isinstance(methods, Mapping):
        entries = {str(label): _strategy(x, eta, loss_range) for label, x in methods.items()}
    else:
        entries = {}
        for entry in methods:
            label = _default_label(entry, loss_range)
            if label in entries:
                raise ValueError(f"methods has {label!r} twice. Pass a dict, to label each entry.")
            entries[label] = _strategy(entry, eta, loss_range)
    if not entries:
        raise ValueError("methods is empty. Name one or more, as in ['bayes', 'abnormal'].")
    bayes = entries.get("bayes")
    if bayes and (bayes.auto_range or not bayes.is_true_bayes):
        raise ValueError(
            "The label 'bayes' is kept for true Bayes on the raw loss. Choose another."
        )
    return entries


def _default_label(entry: Any, loss_range: RangeArgument) -> str:
    """It shows the entry's own rate, but not one that all the entries share."""
    strategy = _strategy(entry, None, loss_range)
    if isinstance(strategy.eta, float):
        return f"{strategy.title} η={strategy.eta:.3g}"
    return strategy.title


def _strategy(entry: Any, eta: Eta, loss_range: RangeArgument) -> Strategy:
    """`eta` and `loss_range` are those of the call, which the entry may override or not take."""
    if isinstance(entry, Calibration):
        chosen = data_of(entry.posterior).strategy
        return Strategy(method=chosen.method, eta=chosen.eta, loss_range=chosen.loss_range)
    if not isinstance(entry, Mapping):
        entry = {"method": entry}
    if "method" not in entry or entry.keys() - {"method", "eta", "loss_range", "robustness"}:
        raise ValueError(
            f"An entry has 'method', and may have 'eta', 'loss_range' and 'robustness', "
            f"not {list(entry)}."
        )
    plain = Strategy.of(entry["method"], robustness=entry.get("robustness"))
    is_bayes = plain.method == "bayes"
    if is_bayes or plain.robustness:
        loss_range = None
    if is_bayes or not plain.takes_rate or entry.get("eta") is not None:
        eta = entry.get("eta")
    return Strategy.of(entry["method"], eta, entry.get("loss_range", loss_range), plain.robustness)
