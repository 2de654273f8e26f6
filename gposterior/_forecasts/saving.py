"""What the file of a `Combination` holds. docs/combining.md describes the keys."""

import dataclasses
from functools import partial
from typing import Any

from gposterior._core.lazy import Lazy
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.record import CombinationData, series_codes
from gposterior._forecasts.scoring.bound import ScoredRows
from gposterior._forecasts.scoring.hindsight import best_convex
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables.table import Dating

Content = dict[str, Any]


def pack(data: CombinationData) -> Content:
    """The best convex weights are slow to find, so they are stored only if they were asked for."""
    fields = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    convex = data.convex.get() if data.convex.ready else None
    dating = data.dating._asdict() if data.dating else None
    return fields | {"convex": convex, "dating": dating}


def unpack(saved: Content) -> CombinationData:
    loss = ForecastLoss(*saved["loss"])
    scored = ScoredRows(*saved["scored"])
    dating = Dating(**saved["dating"]) if saved["dating"] else None
    if saved["convex"] is None:
        series = scored.joined(series_codes(dating, Grouping(saved["order"], saved["edges"])))
        inputs = (saved["forecasts"], saved["outcomes"], saved["levels"])
        convex = Lazy(partial(best_convex, loss, *inputs, series))
    else:
        convex = Lazy.of(saved["convex"])
    fields: Content = saved | {"loss": loss, "scored": scored, "dating": dating, "convex": convex}
    return CombinationData(**fields)
