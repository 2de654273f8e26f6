"""Autoregressions of every order on the sunspots. Run `gposterior examples/sunspots.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import gposterior as gpo

activity = pd.read_csv(Path(__file__).parent / "data/sunspots.csv", index_col="year").squeeze()
activity = (activity - activity.mean()) / activity.std(ddof=0)


def loss(theta, rows):
    now, past = np.hsplit(rows.to_numpy(), [1])
    z = (now - past @ theta["phi"].T) / theta["sigma"]
    return z * z / 2 + np.log(np.sqrt(2 * np.pi) * theta["sigma"])


def classes(order):
    if order > 20:
        return None
    rows = pd.DataFrame({lag: activity.shift(lag) for lag in range(order + 1)}).iloc[20:]
    prior = {"phi": stats.norm(np.zeros(order), 0.5), "sigma": stats.halfnorm(0, 1)}
    return gpo.Problem(prior, loss, rows)
