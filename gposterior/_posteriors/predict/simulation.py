"""Draws of outcomes: parameters are resampled from the posterior, and each gives one outcome."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, Values, take
from gposterior._core.vectors.weights import resample
from gposterior._models.protocols import Outcomes, Simulated
from gposterior._posteriors.predict.mixture import Mixture
from gposterior._posteriors.record import PosteriorData

FEWEST_DRAWS = 4000
_MOST_DRAWS = 20_000
_SPAN_CELLS = 2**21
"""Rows times draws that are simulated at once."""


class ClassDraws(NamedTuple):
    """The parameter draws that fell to one class of a mixture."""

    data: PosteriorData
    outcomes: Outcomes
    values: Values
    size: int
    """The number of draws, which a model with no parameters has no values to show."""


def draws_for(rows: int) -> int:
    """How many to take for each row: the fewer the rows, the more can be afforded."""
    return int(np.clip(2 * _SPAN_CELLS // max(rows, 1), FEWEST_DRAWS, _MOST_DRAWS))


def draw_parameters(
    mixture: Mixture, outcomes: Sequence[Outcomes], size: int, rng: np.random.Generator
) -> list[ClassDraws]:
    """`size` draws in all. A class that gets none is left out."""
    shares = np.array([share for share, _ in mixture])
    counts = np.bincount(resample(shares, size, rng.random()), minlength=len(shares))
    classes = []
    for (_, data), class_outcomes, count in zip(mixture, outcomes, counts.tolist(), strict=True):
        if count:
            values = take(data.nodes.values, resample(data.weights, count, rng.random()))
            classes.append(
                ClassDraws(data=data, outcomes=class_outcomes, values=values, size=count)
            )
    return classes


def row_spans(classes: list[ClassDraws], rows: range, width: int = 1) -> Iterator[range]:
    """Spans that fit in memory, if each draw of a row takes `width` numbers."""
    step = max(_SPAN_CELLS // (width * sum(x.size for x in classes)), 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def simulate(classes: list[ClassDraws], span: range, rng: np.random.Generator) -> Simulated:
    by_class = [x.outcomes.simulate(x.values, span, x.size, rng) for x in classes]
    return Simulated(
        draws=np.hstack([x.draws for x in by_class]),
        means=np.hstack([x.means for x in by_class]),
        tail_index=min(x.tail_index for x in by_class),
    )


def category_probabilities(
    classes: list[ClassDraws], rows: range, rng: np.random.Generator
) -> Array:
    """Rows by categories."""
    categories = classes[0].outcomes.categories
    assert categories is not None
    blocks = [np.empty((0, len(categories)))]
    for span in row_spans(classes, rows, len(categories)):
        by_class = [x.outcomes.probabilities(x.values, span, x.size, rng) for x in classes]
        blocks.append(np.average(by_class, axis=0, weights=[x.size for x in classes]))
    return np.vstack(blocks)
