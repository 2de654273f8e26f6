"""What a selection prints."""

from gposterior._core.display import NATS, Display, column
from gposterior._posteriors.printing import range_note
from gposterior._selection.record import SelectionData
from gposterior._selection.tables import class_table


def selection_display(data: SelectionData) -> Display:
    table = class_table(data)
    shown = table[["prior", "probability", "mcse"]].map("{:.4f}".format)
    if not table["mcse"].any():
        del shown["mcse"]
    if data.has_evidence:
        shown["log_evidence"] = column(table["log_evidence"], NATS).array

    notes = []
    if data.unvisited > 0:
        notes.append(f"{data.unvisited:.1%} of the prior mass is on classes that were not visited.")
    notes += range_note(data.strategy)
    notes += data.notes
    title = f"{data.strategy.title} over {len(table):,} classes"
    return Display(title, shown, notes)
