"""From a user's Bambi model to a source of losses, with what depends on Bambi's version checked."""

from collections.abc import Sequence

from gposterior._core.diagnostics import diagnostic, warn
from gposterior._models.pymc.bambi.adapter.likelihood import read_design
from gposterior._models.pymc.bambi.adapter.objects import TESTED, BambiModel, untested_version
from gposterior._models.pymc.bambi.model import BambiLosses, Mismatch
from gposterior._models.pymc.reading import read_graph

_TESTED = " to ".join(f"{major}.{minor}" for major, minor in TESTED)
_INSTALL = f"pip install 'bambi<{TESTED[1][0]}.{TESTED[1][1] + 1}'"


def read_bambi(model: BambiModel, loss: Sequence[str] | None) -> BambiLosses:
    version = untested_version()
    if version is None:
        return _read(model, loss)
    try:
        losses = _read(model, loss)
        losses.restatement.require_same_likelihood()
    except (AttributeError, ImportError, KeyError, TypeError, Mismatch) as error:
        raise ValueError(
            f"gposterior works with Bambi {_TESTED}, and cannot read this model of Bambi "
            f"{version}. Install one of those, as with {_INSTALL}, or pass the PyMC model, "
            "model.backend.model."
        ) from error
    warn([diagnostic("untested_bambi", version=version, tested=_TESTED)], "Bambi")
    return losses


def _read(model: BambiModel, loss: Sequence[str] | None) -> BambiLosses:
    design = read_design(model)
    losses = BambiLosses(*read_graph(design.pymc_model, loss), design)
    if "weights" in design.response.parts:
        try:
            losses.restatement.require_same_likelihood()
        except Mismatch:
            raise ValueError(
                "With a weighted response, Bambi hands this family's parameters to PyMC in the "
                "wrong order, so any fit of the model is wrong. Repeat each row by its weight, or "
                "write the model in PyMC."
            ) from None
    return losses
