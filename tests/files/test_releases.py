"""What a release saved opens whole, and goes on."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import releases
from numpy.testing import assert_allclose
from releases import DATA, FORMULAS, LEARNED, bambi_model

import gposterior as gpo
from gposterior._files.result import data_of

FOLDER = Path(__file__).parents[1] / "fixtures" / "342d608"
NAMES = sorted(x.stem for x in FOLDER.glob("*.npz") if x.stem != "expected")


def loaded(name, problem=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpo.ReliabilityWarning)  # The files have few nodes.
        result = gpo.load(FOLDER / f"{name}.npz", problem)
        return result, releases.figures(result)


def assert_as_saved(name, figures):
    with np.load(FOLDER / "expected.npz") as expected:
        tables = {key.split()[1]: expected[key] for key in expected if key.split()[0] == name}
    assert tables
    for table, want in tables.items():
        assert_allclose(figures[table], want, rtol=1e-6, atol=1e-12, err_msg=table)


@pytest.mark.parametrize("name", [x for x in NAMES if not x.startswith("learner-")])
def test_every_kind_shows_the_figures_that_it_was_saved_with(name):
    assert_as_saved(name, loaded(name)[1])


@pytest.mark.parametrize("name", FORMULAS)
def test_a_learner_of_a_bambi_model_goes_on(name):
    """Loading checks that the migrated rows give the losses that were stored."""
    learner, figures = loaded(f"learner-{name}", bambi_model(name))
    assert_as_saved(f"learner-{name}", figures)
    if name == "trials":
        learner.observe(DATA[LEARNED:])
        want = gpo.posterior(bambi_model(name), random_seed=0).summary()
        assert (abs(learner.posterior.summary()["mean"] - want["mean"]) < 0.15 * want["sd"]).all()


def test_an_export_has_the_groups_last():
    post = loaded("bambi")[0]
    with np.load(FOLDER / "bambi.npz") as arrays:
        assert b"last_dims" not in arrays["header"].tobytes()
    assert post.to_arviz(log_likelihood=False).posterior["x|g"].dims[-1] == "g__factor_dim"
    assert data_of(post).layout.last_dims == ["g__factor_dim"]


def test_a_file_with_any_bit_flipped_is_refused_by_name_or_is_unharmed(tmp_path):
    learner = gpo.Learner("hedge", list("ab"))
    learner.update(pd.DataFrame({"a": [0.0, 1.0], "b": [0.5, 0.0]}))
    learner.save(path := tmp_path / "state.npz")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            found = gpo.load(path)
        except ValueError as error:
            assert "state.npz" in str(error)
        else:
            assert found.weights.tolist() == learner.weights.tolist()
