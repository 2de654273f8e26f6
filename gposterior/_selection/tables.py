"""A selection's table, with a row for each class."""

import math

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._posteriors.tables import evidence_error
from gposterior._selection.record import SelectionData
from gposterior._selection.reliability import log_weight_error


def class_table(data: SelectionData) -> pd.DataFrame:
    """The columns that need no online path."""
    table = pd.DataFrame({"prior": data.prior, "probability": data.shares})
    table["mcse"] = _share_errors(data)
    without_weight = -math.inf if data.has_evidence else math.nan
    table["log_evidence"] = [x.log_evidence if x else without_weight for x in data.classes]
    table["log_evidence_error"] = [evidence_error(x) if x else math.nan for x in data.classes]
    return table


def _share_errors(data: SelectionData) -> Array:
    """A class's own error moves its share by p(1 - p), and each other's by p times theirs."""
    shares = data.shares
    errors = [log_weight_error(posterior) for posterior in data.classes]
    log_share_slopes = np.eye(len(shares)) - shares
    return shares * np.linalg.norm(log_share_slopes * errors, axis=1)
