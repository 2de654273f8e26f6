"""A selection's table, with a row for each class."""

import math

import numpy as np
import pandas as pd

from gposterior._posteriors.tables import evidence_error
from gposterior._selection.errors import share_errors
from gposterior._selection.record import SelectionData
from gposterior._selection.reliability import log_weight_error


def class_table(data: SelectionData) -> pd.DataFrame:
    """The columns that need no online path."""
    table = pd.DataFrame({"prior": data.prior, "probability": data.shares})
    log_errors = np.array([log_weight_error(posterior) for posterior in data.classes])
    table["mcse"] = share_errors(data.shares, None, log_errors)
    without_weight = -math.inf if data.has_evidence else math.nan
    table["log_evidence"] = [x.log_evidence if x else without_weight for x in data.classes]
    table["log_evidence_error"] = [evidence_error(x) if x else math.nan for x in data.classes]
    return table
