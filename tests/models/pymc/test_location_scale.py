"""Finding the location-scale effects of a PyMC model."""

import numpy as np
import pymc as pm
import pytest

from gposterior._models.problem import as_evaluator


@pytest.mark.parametrize(
    ("mean", "effects"),
    [(lambda s, z: (s * z).sum(), {"z": False}), (lambda s, z: s + z.prod(), {})],
)
def test_a_reduction_is_not_taken_for_a_location_or_a_scale(mean, effects):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.HalfNormal("s"), pm.Normal("z", shape=3)), observed=np.zeros(4))
    assert as_evaluator(model).source.graph.effects == effects
