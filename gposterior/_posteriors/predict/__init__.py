"""What a posterior, or a mixture of posteriors, says about new rows.

`scores` gives the log predictive density of rows whose outcomes are known, which needs only their
losses. `table` gives the mean, sd and interval of outcomes that are not known. It gets draws of the
outcomes from `simulation`, and calibrated intervals from `conformal`. `mixture` hands each class of
a selection its share of the user's columns.
"""

from gposterior._posteriors.predict.mixture import Mixture
from gposterior._posteriors.predict.scores import log_predictive
from gposterior._posteriors.predict.table import predict

__all__ = ["Mixture", "log_predictive", "predict"]
