"""Each method's colour and line."""

import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

from gposterior._methods.strategy import Strategy

Styles: TypeAlias = Mapping[str, dict[str, Any]]
"""For each label, the keyword arguments of its line in Matplotlib."""

_METHOD_COLOURS = {
    "bayes": "#222222",
    "hedge": "#e69f00",
    "chi2": "#009e73",
    "abnormal": "#0072b2",
    "adahedge": "#d55e00",
    "carl": "#cc79a7",
    "care": "#56b4e9",
    "metacare": "#7b5ea7",
    "normalhedge": "#8c6d31",
    "squint": "#a6b81e",
    "coinbetting": "#b2182b",
    "chernovvovk": "#5c8a8a",
}
_ROBUST_BAYES_COLOUR = "#b2182b"
_SPARE_COLOURS = ("#e7298a", "#17becf", "#6a3d9a", "#b15928", "#66a61e")
"""For a user's regularizers. A checksum of the name picks one, the same in every process."""
_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.5, 1)))


def colour(strategy: Strategy) -> str:
    if strategy.robustness and strategy.method == "bayes":
        return _ROBUST_BAYES_COLOUR
    if isinstance(strategy.method, str) and strategy.method in _METHOD_COLOURS:
        return _METHOD_COLOURS[strategy.method]
    return _SPARE_COLOURS[zlib.crc32(strategy.name.encode()) % len(_SPARE_COLOURS)]


def line_styles(strategies: Mapping[str, Strategy]) -> Styles:
    """A method keeps its colour everywhere, so entries of one method differ in their dashes."""
    styles = {}
    uses: Counter[str] = Counter()
    for label, strategy in strategies.items():
        shade = colour(strategy)
        dashes = _DASHES[uses[shade] % len(_DASHES)]
        styles[label] = {"color": shade, "linestyle": dashes, "linewidth": 1.5}
        uses[shade] += 1
    return styles
