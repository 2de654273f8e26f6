"""A mixture of the posteriors of several classes. A single posterior is a mixture of one."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import Predicts
from gposterior._posteriors.record import PosteriorData

Mixture: TypeAlias = Sequence[tuple[float, PosteriorData]]
"""Posteriors, each after its probability."""


def models_and_rows(mixture: Mixture, rows: Any, what: str) -> list[tuple[Evaluator, Any]]:
    """Each class's model, with the user's new rows as that class is to see them.

    A dict loses the keys that only other classes read. One that none reads is left, to be refused.
    """
    models = [data.require_model(what) for _, data in mixture]
    columns = [x.source.column_names() if isinstance(x.source, Predicts) else None for x in models]
    if not isinstance(rows, Mapping) or None in columns:
        return [(model, rows) for model in models]
    read_by_any = {name for names in columns for name in names or ()}
    pairs = []
    for model, names in zip(models, columns, strict=True):
        unread = read_by_any - set(names) if names else set()
        pairs.append((model, {name: x for name, x in rows.items() if name not in unread}))
    return pairs
