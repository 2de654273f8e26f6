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

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDER = FIXTURES / "342d608"
RELEASES = sorted(x.parent for x in FIXTURES.glob("*/expected.npz"))
FILES = sorted(x for folder in RELEASES for x in folder.glob("*.npz") if x.stem != "expected")


def loaded(path, problem=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpo.ReliabilityWarning)  # The files have few nodes.
        result = gpo.load(path, problem)
        return result, releases.figures(result)


def assert_as_saved(path, figures):
    with np.load(path.with_stem("expected")) as expected:
        tables = {key.split()[1]: expected[key] for key in expected if key.split()[0] == path.stem}
    assert tables
    for table, want in tables.items():
        assert_allclose(figures[table], want, rtol=1e-6, atol=1e-12, err_msg=table)


@pytest.mark.parametrize(
    "path",
    [x for x in FILES if not x.stem.startswith("learner-")],
    ids=lambda path: f"{path.parent.name} {path.stem}",
)
def test_every_kind_shows_the_figures_that_it_was_saved_with(path):
    assert_as_saved(path, loaded(path)[1])


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", FORMULAS)
def test_a_learner_of_a_bambi_model_goes_on(folder, name):
    """Loading checks that the migrated rows give the losses that were stored."""
    path = folder / f"learner-{name}.npz"
    learner, figures = loaded(path, bambi_model(name))
    assert_as_saved(path, figures)
    if name == "trials":
        learner.observe(DATA[LEARNED:])
        want = gpo.posterior(bambi_model(name), random_seed=0).summary()
        assert (abs(learner.posterior.summary()["mean"] - want["mean"]) < 0.15 * want["sd"]).all()


def test_an_export_has_the_groups_last():
    post = loaded(FOLDER / "bambi.npz")[0]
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
