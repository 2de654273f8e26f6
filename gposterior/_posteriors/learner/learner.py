"""The public `Learner`."""

import threading
from typing import Any

import numpy as np

from gposterior._core.arguments import child, generator
from gposterior._core.diagnostics import warn
from gposterior._core.loss import LossRange
from gposterior._core.process import settings_kept
from gposterior._core.progress import long_call
from gposterior._core.types import Array, Eta, Seed
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import as_evaluator, has_prior
from gposterior._nodes.flat import require_proper
from gposterior._nodes.nodes import unwrapped
from gposterior._posteriors.learner import robust, saving
from gposterior._posteriors.learner.experts import Experts, read_experts
from gposterior._posteriors.learner.stream import Stream
from gposterior._posteriors.result import Posterior


class Learner:
    """A method that learns as data arrives.

    An update happens whole or not at all: an error or Ctrl-C leaves the state of before or after,
    calls from several threads all count, and a copy goes its own way.

    Args:
        method: With `eta` and `loss_range`, as in `posterior`. The range cannot be `"auto"`.
        experts: For `update`: a count, a list of names, or `Nodes`. For `observe`: a `Problem` or
            a PyMC model, whose own data only show what rows look like, and are not learned from.
        eta: The learning rate.
        loss_range: The range that losses are clipped to.
        robustness: As in `posterior`, except that `bayes` needs `eta`.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show progress while new nodes are built.

    Examples:
        >>> learner = gpo.Learner("bayes", 2)
        >>> learner.update([0.0, 1.0])
        0.5
        >>> learner.weights.round(3)
        array([0.731, 0.269])
    """

    def __init__(
        self,
        method: Method,
        experts: Any,
        *,
        eta: Eta = None,
        loss_range: LossRange = None,
        robustness: float | None = None,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> None:
        strategy = Strategy.of(method, eta, loss_range, robustness)
        rng = child(generator(random_seed))
        model = as_evaluator(experts) if has_prior(experts) else None
        strategy = robust.vetted(strategy, model)
        if strategy.auto_range:
            raise ValueError(
                "loss_range='auto' needs hindsight, which a Learner lacks. Give (low, high)."
            )
        self._progressbar = progressbar
        self._lock = threading.RLock()
        # A state is never changed. An update makes a new one, and one assignment brings it in.
        self._state: Experts | Stream
        if model is None:
            nodes, labels = read_experts(unwrapped(experts))
            self._state = Experts.start(strategy, nodes, labels)
            return
        with long_call(progressbar):
            model.rows.require_order("A Learner")
            require_proper(model, "A Learner")
            self._state = robust.stream_class(strategy)(model, strategy, rng)

    def __getstate__(self) -> dict[str, Any]:
        """A lock cannot be pickled, and a copy needs one of its own."""
        return {"_state": self._state, "_progressbar": self._progressbar}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def rounds(self) -> int:
        """How many rounds it has seen."""
        return self._state.player.rounds

    @property
    def weights(self) -> Array:
        """The weights for the coming round, one for each node."""
        return np.exp(self._state.player.copy().log_weights())

    @property
    def posterior(self) -> Posterior:
        """The posterior now. Later rounds do not change it."""
        state = self._state
        data = state.posterior()
        warn(state.diagnostics(data), state.strategy.name)
        return Posterior(data)

    def update(self, losses: Any) -> Any:
        """Take the experts' losses in one round, or in a block with a row for each round.

        A dict, a Series or a frame is matched to the experts' names by label.

        Returns:
            The loss paid under the weights from before each round: a number for one round, and an
            array for a block. With a `loss_range` it is in the rescaled units.
        """
        with self._lock:
            if isinstance(self._state, Stream):
                raise TypeError(
                    "This learner has a problem, which gives the losses: call observe(rows)."
                )
            self._state, paid = self._state.updated(losses)
        return paid

    def observe(self, rows: Any) -> Array:
        """Take new rows of data, and return the loss that was paid for each before it was seen.

        Args:
            rows: One row or many, in the form of the problem's data. For a PyMC model, a dict or
                DataFrame of values for its `pm.Data`, the observations among them.
        """
        with self._lock, long_call(self._progressbar):
            if not isinstance(self._state, Stream):
                raise TypeError("This learner has experts and no problem: call update(losses).")
            stream = self._state.copy()
            paid = stream.observe(rows)
            self._state = stream
        return paid

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the whole state to a file that `load` opens. An old one is replaced atomically."""
        archive.write(path, "Learner", saving.pack(self._state))

    def __repr__(self) -> str:
        name = self._state.strategy.name
        nodes = len(self._state.nodes)
        return f"Learner({name!r}, nodes={nodes:,}, rounds={self.rounds:,})"


@opens("Learner")
def _opened(saved: dict[str, Any], request: Request) -> Learner:
    state = saving.unpack(saved, request)
    learner = Learner.__new__(Learner)
    learner.__setstate__({"_state": state, "_progressbar": True})
    return learner
