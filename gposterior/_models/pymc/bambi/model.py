"""A Bambi model as a source of losses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values, named
from gposterior._models.protocols import Layout, Losses, Outcomes
from gposterior._models.pymc.bambi import new_groups
from gposterior._models.pymc.bambi.design import Design
from gposterior._models.pymc.bambi.restated import restated
from gposterior._models.pymc.graph import Graph
from gposterior._models.pymc.model import ModelLosses
from gposterior._models.pymc.new_rows.containers import NewData, frame
from gposterior._models.pymc.new_rows.distributions import ModelDistributions
from gposterior._models.pymc.new_rows.intake import ModelOutcomes
from gposterior._models.pymc.reading import read_graph
from gposterior._models.regression import Columns
from gposterior._models.remedy import Remedy

_COMPARED_ROWS = 20_000
"""At a time, which bounds the memory of the comparison with Bambi's own model."""


class _Centring(NamedTuple):
    intercept: str
    slopes: Sequence[str]
    means: Array


class Mismatch(ValueError):
    """Bambi's PyMC model is not the one that its formula and family describe."""


class _Restatement:
    """The two restated models, each built when it is first needed."""

    def __init__(self, design: Design | None, original: "BambiLosses | None") -> None:
        self._design = design
        self._original = original

    def __deepcopy__(self, memo: Any) -> "_Restatement":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A design holds the namespace of the user's formula, which may not be picklable."""
        return _Restatement, (None, None)

    @property
    def design(self) -> Design:
        if self._design is None:
            raise ValueError(
                "A Bambi model's formula is lost when a result is pickled, and new rows, effects "
                "and columns by name need it. Use save, and then gpo.load(path, model)."
            )
        return self._design

    def _read(self, is_scored: bool) -> "BambiLosses":
        model = restated(self.design, is_scored)
        losses = BambiLosses(*read_graph(model, [self.design.response.name]), self.design, self)
        assert self._original
        losses.is_compiled = self._original.is_compiled
        return losses

    @cached_property
    def scored(self) -> "BambiLosses":
        self.require_same_likelihood()
        return self._unchecked

    @cached_property
    def _unchecked(self) -> "BambiLosses":
        return self._read(is_scored=True)

    def require_same_likelihood(self) -> None:
        ours, theirs = self._unchecked, self._original
        assert theirs
        for start in range(0, len(theirs.rows), _COMPARED_ROWS):
            span = range(start, min(start + _COMPARED_ROWS, len(theirs.rows)))
            restated_losses = ours.intake.probe_losses(ours.arrays, span)
            built = theirs.losses(ours.intake.probed_nodes, span.start, span.stop)
            if not np.allclose(np.where(restated_losses > -np.inf, restated_losses, np.inf), built):
                raise Mismatch(
                    "The likelihood that Bambi built is not the one that this model's formula and "
                    "family describe, so it cannot be applied to new rows. If a function or a "
                    "value that the formula uses has changed since, make the model again."
                )

    @cached_property
    def predicted(self) -> "BambiLosses":
        scored = self.scored
        is_plain = self.design.response.parts.keys().isdisjoint(["censoring", "weights"])
        return scored if is_plain else self._read(is_scored=False)


class BambiLosses(ModelLosses):
    def __init__(
        self,
        graph: Graph,
        data: list[Array],
        layout: Layout,
        design: Design,
        restatement: _Restatement | None = None,
    ) -> None:
        by_row = [name for name in layout.derived if design.row_dim in layout.dims.get(name, ())]
        self.non_centred = {x.offset: (x.effects, x.scale) for x in design.group_terms if x.offset}
        layout = replace(
            layout,
            hidden=[*by_row, *self.non_centred],
            plotted=[name for name in layout.derived if name not in by_row],
            last_dims=design.group_dims,
        )
        super().__init__(graph, data, layout)
        self.restatement = restatement or _Restatement(design, self)
        self._default_priors = design.default_priors
        self.centrings = [
            _Centring(x.intercept, x.slopes, x.common.centre)
            for x in design.predictors
            if x.intercept and x.common and x.common.centre is not None
        ]
        if len(design.labels) == len(self.rows):
            weights = design.response.parts.get("weights")
            self.rows = replace(
                self.rows,
                labels=design.labels,
                are_labels_given=True,
                weights=weights.own() if weights else None,
            )

    def reported(self, values: Values) -> Values:
        return self._shifted(values, -1)

    def _shifted(self, values: Values, sign: int) -> dict[str, Array]:
        """Bambi samples the intercept at the predictors' means, and reports it at zero."""
        shifted = dict(named(values))
        for intercept, terms, means in self.centrings:
            size, *levels = shifted[intercept].shape
            slopes = np.concatenate([shifted[x].reshape(size, -1, *levels) for x in terms], axis=1)
            shifted[intercept] = shifted[intercept] + sign * np.tensordot(slopes, means, (1, 0))
        return shifted

    def from_trace(self, draws: dict[str, Array]) -> dict[str, Array]:
        """`fit` leaves out the offsets of non-centred effects, and shifts the intercept."""
        draws = dict(draws)
        for offset, (effects, scale) in self.non_centred.items():
            if offset not in draws and effects in draws and scale in draws:
                draws[offset] = draws[effects] / np.expand_dims(draws[scale], 1)
        values = super().from_trace(draws)
        shapes = {name: x.shape[1:] for name, x in values.items()}
        return self._shifted(values, 1) if shapes == self.graph.shapes else values

    def own_arrays(self) -> dict[str, Array]:
        """Its own rows, in the form that `with_data` takes."""
        return {x.name: x.own() for x in self.restatement.design.arrays(is_scored=True)}

    def column_names(self) -> None:
        return None

    def _arrays(self, rows: pd.DataFrame, is_scored: bool) -> dict[str, Array]:
        arrays = self.restatement.design.arrays(is_scored)
        by_name = {x.name: x.on(rows) for x in arrays}
        _require_valid_response(by_name, rows.index)
        return by_name

    def _scoring(self, arrays: Mapping[str, Array], labels: pd.Index | None = None) -> ModelLosses:
        self.rows.require_order("Taking new rows")
        scored = self.restatement.scored
        new = scored.intake.scored(arrays)
        return scored.holding(new if labels is None else replace(new, labels=labels))

    def holding(self, new: NewData) -> Self:
        twin = super().holding(new)
        twin.rows = Rows(new.labels, are_labels_given=True, weights=new.by_row.get("weights"))
        return twin

    def with_data(self, data: Any) -> ModelLosses:
        return self._scoring(data)

    def with_rows(self, rows: Any) -> ModelLosses:
        rows = frame(rows)
        arrays = self._arrays(rows, is_scored=True)
        for term in new_groups.unseen_terms(self.restatement.design, arrays):
            row = rows.iloc[int(arrays[term.groups.name].argmin())]
            group = ", ".join(str(row[name]) for name in term.groups.parts[0].data)
            raise ValueError(
                f"The rows have the group {group!r} of {term.factor!r}, which has no parameter to "
                "be learned. Build the model on data that have a row of every group to come."
            )
        return self._scoring(arrays, rows.index)

    def for_scoring(self, rows: Any) -> Losses:
        rows = frame(rows)
        design = self.restatement.design
        arrays = self._arrays(rows, is_scored=True)
        if not new_groups.unseen_terms(design, arrays):
            return self._scoring(arrays, rows.index)
        patterns = new_groups.patterns(design, arrays)
        return new_groups.IntegratedLoss(patterns, arrays, rows.index, self._scoring)

    def outcomes_of(self, rows: Any) -> Outcomes:
        self.rows.require_order("predict")
        rows = frame(rows)
        design = self.restatement.design
        arrays = self._arrays(rows, is_scored=False)
        if not new_groups.unseen_terms(design, arrays):
            return self._outcomes(arrays, rows.index)
        patterns = new_groups.patterns(design, arrays)
        return new_groups.NewGroupOutcomes(patterns, arrays, rows.index, self._outcomes)

    def _outcomes(
        self, arrays: Mapping[str, Array], labels: pd.Index | None = None
    ) -> ModelOutcomes:
        outcomes = self.restatement.predicted.intake.outcomes_of(arrays)
        return replace(
            outcomes,
            labels=outcomes.labels if labels is None else labels,
            categories=self.restatement.design.response.categories,
        )

    def own_outcomes(self) -> tuple[Outcomes, Array]:
        design = self.restatement.design
        own = self.data() if self.replaced else self.own_arrays()
        if "censoring" in own and own["censoring"].any():
            raise ValueError(
                "A calibrated interval is sized by the errors of the data's own rows, and those of "
                "censored rows are unknown. Leave out calibrated=True."
            )
        arrays = {x.name: own[x.name] for x in design.arrays(is_scored=False)}
        return self._outcomes(arrays, self.rows.labels), own["response"]

    def columns(self) -> Columns:
        return super().columns() if self.replaced else self.restatement.design.columns

    def description(self) -> str:
        return self.restatement.design.recipe.description()

    def code_for(self, remedy: Remedy) -> str | None:
        recipe = self.restatement.design.recipe.with_remedy(remedy)
        return recipe.code() if recipe else None

    def remedied(self, remedy: Remedy) -> Any:
        recipe = self.restatement.design.recipe.with_remedy(remedy)
        assert recipe
        return recipe.make_model(recipe)

    def default_priors(self) -> Sequence[str]:
        return self._default_priors

    def distributions_with(self, changed: Mapping[str, Array]) -> ModelDistributions:
        if self.replaced:
            return super().distributions_with(changed)
        rows = self.restatement.design.data.assign(**changed)
        arrays = self._arrays(rows, is_scored=False)
        if new_groups.unseen_terms(self.restatement.design, arrays):
            raise ValueError(
                f"An effect of {list(changed)} must compare groups that the data have."
            )
        return ModelDistributions(self._outcomes(arrays, rows.index))


def _require_valid_response(arrays: Mapping[str, Array], labels: pd.Index) -> None:
    def refuse(is_invalid: Array, fault: str) -> None:
        if np.any(is_invalid):
            raise ValueError(f"New row {labels[int(np.argmax(is_invalid))]} has {fault}.")

    refuse(arrays.get("weights", np.zeros(1)) < 0, "a negative weight")
    refuse(arrays.get("trials", np.zeros(1)) < 0, "a negative number of trials")
    refuse(arrays.get("censoring", np.zeros(1)) > 1, "interval censoring, which Bambi leaves out")
    refuse(
        np.greater(arrays.get("lower", -np.inf), arrays.get("upper", np.inf)),
        "a lower bound above its upper bound",
    )
