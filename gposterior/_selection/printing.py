"""A selection's table of classes, and what it prints."""

import math

import numpy as np
import pandas as pd

from gposterior._core.display import NATS, Display, column
from gposterior._posteriors import errors
from gposterior._posteriors.printing import range_note
from gposterior._posteriors.tables import evidence_error
from gposterior._selection.record import SelectionData


def selection_display(data: SelectionData) -> Display:
    table = class_table(data)
    shown = table[["prior", "probability", "mcse"]].map("{:.4f}".format)
    if not table["mcse"].any():
        del shown["mcse"]
    if data.has_evidence:
        shown["log_evidence"] = column(table["log_evidence"], NATS).array
    unvisited = f"{data.unvisited:.1%} of the prior mass is on classes that were not visited."
    notes = [unvisited] * (data.unvisited > 0) + range_note(data.strategy)
    title = f"{data.strategy.title} over {len(table):,} classes"
    return Display(title, shown, [*notes, *data.notes])


def class_table(data: SelectionData) -> pd.DataFrame:
    shares = np.exp(data.log_shares)
    table = pd.DataFrame({"prior": data.prior, "probability": shares})
    # A class's own error moves its share by p(1 - p), and each other's by p times theirs.
    own = [
        errors.mass_error(x.nodes, x.weights) if x and x.nodes.provenance.adaptation else 0.0
        for x in data.classes
    ]
    table["mcse"] = shares * np.linalg.norm((np.eye(len(own)) - shares) * own, axis=1)
    missing = -math.inf if data.has_evidence else math.nan
    table["log_evidence"] = [x.log_evidence if x else missing for x in data.classes]
    table["log_evidence_error"] = [evidence_error(x) if x else math.nan for x in data.classes]
    return table
