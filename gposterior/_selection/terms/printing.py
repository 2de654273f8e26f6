"""What a selection among terms prints: each term's inclusion, and the best few classes."""

import numpy as np
import pandas as pd

from gposterior._core.display import Display
from gposterior._posteriors.printing import range_note
from gposterior._selection.terms.family import count_in_words
from gposterior._selection.terms.record import TermSelectionData

_MOST_TERMS = 24
_MOST_CLASSES = 5
_LEAST_RELATIVE_SHARE = 1e-3
"""Of a class that is shown, beside the best."""


def leading_terms(data: TermSelectionData, most: int) -> np.ndarray:
    """Those with the highest inclusion, in the family's order."""
    return np.sort(np.argsort(-data.inclusion, kind="stable")[:most])


def leading_classes(data: TermSelectionData, most: int) -> np.ndarray:
    best = data.best_first[:most]
    return best[data.shares[best] >= _LEAST_RELATIVE_SHARE * data.shares.max()]


def terms_display(data: TermSelectionData) -> Display:
    table = pd.DataFrame({"inclusion": data.inclusion, "mcse": data.inclusion_errors}, data.terms)
    shown = table.iloc[leading_terms(data, _MOST_TERMS)]
    notes = []
    if hidden := len(table) - len(shown):
        highest = table["inclusion"].drop(shown.index).max()
        notes.append(f"The inclusion of each other term, of {hidden}, is at most {highest:.4f}.")
    notes.append("The most probable classes:")
    notes += [_class_line(data, place) for place in leading_classes(data, _MOST_CLASSES)]
    notes += range_note(data.strategy)
    notes += data.notes

    kind = "nested classes" if data.is_nested else "subsets"
    title = f"{data.strategy.title} over {count_in_words(data.class_count)} {kind}"
    if len(data.masks) < data.class_count:
        title += f", of which {len(data.masks):,} were visited"
    return Display(title, shown.map("{:.4f}".format), notes)


def _class_line(data: TermSelectionData, place: int) -> str:
    held = [name for name, is_in in zip(data.terms, data.masks[place], strict=True) if is_in]
    description = ", ".join(held) or "no terms"
    if data.is_nested and len(held) > 1:
        description = f"the first {len(held)} terms, up to {held[-1]}"
    return f"{data.shares[place]:.4f} ± {data.share_errors[place]:.4f}  {description}"
