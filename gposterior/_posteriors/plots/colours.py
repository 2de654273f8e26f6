"""Each method's colour and line."""

import zlib
from collections.abc import Mapping
from typing import Any

from gposterior._methods.strategy import Strategy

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


_SPARE_COLOURS = ("#e7298a", "#17becf", "#6a3d9a", "#b15928", "#66a61e")


_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.5, 1)))


def colour(strategy: Strategy) -> str:
    if strategy.robustness and strategy.method == "bayes":
        return "#b2182b"
    if isinstance(strategy.method, str) and strategy.method in _METHOD_COLOURS:
        return _METHOD_COLOURS[strategy.method]
    return _SPARE_COLOURS[zlib.crc32(strategy.name.encode()) % len(_SPARE_COLOURS)]


def line_styles(strategies: Mapping[str, Strategy]) -> dict[str, dict[str, Any]]:
    """A method keeps its colour everywhere, so entries of one method differ in their dashes."""
    colours = [colour(strategy) for strategy in strategies.values()]
    return {
        label: {
            "color": colours[k],
            "linestyle": _DASHES[colours[:k].count(colours[k]) % len(_DASHES)],
            "linewidth": 1.5,
        }
        for k, label in enumerate(strategies)
    }
