"""A Combiner can be corrected, and jobs that share its file lose nothing."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
from problems import ROOT
from test_combine import sample

import gposterior as gpo


def played(x, y, steps, method=None):
    combiner = gpo.Combiner(["a"], method)
    for t, is_outcome in steps:
        if is_outcome:
            combiner.update(y[t], t)
        else:
            combiner.predict({k: v for k, v in zip("abcd", x[t], strict=True) if v == v}, t)
    return combiner


def late_steps(rng, rows):
    """Outcomes come late and out of order, and the last few never."""
    ticks = [(t, t, False) for t in range(rows)]
    ticks += [(t + 0.5 + rng.integers(5), t, True) for t in range(rows - 3)]
    return [(t, is_outcome) for _, t, is_outcome in sorted(ticks)]


@pytest.mark.filterwarnings("ignore::gposterior.ReliabilityWarning")
@pytest.mark.parametrize(("method", "seed"), [(None, 0), (None, 1), (None, 2), ("hedge", 3)])
def test_a_revision_is_as_if_it_had_been_so_from_the_start(method, seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = 12 if method else 40
    x, y = sample(rows=rows, missing=0.2, seed=seed)
    x[:5, 3] = np.nan
    x[:, 0] = np.nan_to_num(x[:, 0])
    steps = late_steps(rng, rows)
    revised = rng.choice(rows - 3, 4, replace=False)
    first_x, first_y = x.copy(), y.copy()
    first_y[revised] += [1000, 1, -2, 0.1]
    first_x[6, 0] += 500

    played(first_x, first_y, steps, method).save(tmp_path / "state")
    combiner = gpo.load(tmp_path / "state")
    for t in revised:
        combiner.update(y[t], t)
    combiner.predict(dict(zip("abcd", x[6], strict=True)), 6, overwrite=True)
    right = played(x, y, steps, method)
    for each in (combiner, right):
        each.update(y[-2], rows - 2)
    np.testing.assert_allclose(combiner.weights, right.weights, atol=1e-9)
    assert repr(combiner) == repr(right)


def test_to_repeat_a_step_changes_nothing():
    combiner = gpo.Combiner(["a", "b"])
    first = combiner.predict([1.0, 3.0], "mon")
    combiner.update(1.2, "mon")
    combiner.predict({"a": 1.0, "b": 2.0, "c": 1.5}, "tue")
    before = pickle.dumps(combiner)
    assert combiner.predict({"a": 1, "b": 3}, "mon") == first
    combiner.update(1.2, "mon")
    combiner.update(np.nan, "mon")
    assert pickle.dumps(combiner) == before


@pytest.mark.parametrize("outcome_comes_first", [False, True])
def test_a_row_with_no_forecasts_does_not_use_up_its_label(outcome_comes_first):
    combiner, plain = gpo.Combiner(2), gpo.Combiner(2)
    assert np.isnan(combiner.predict([np.nan, np.nan], "mon"))
    assert "waiting=0" in repr(combiner)
    if outcome_comes_first:
        combiner.update(1.2, "mon")
    for each in (combiner, plain):
        assert each.predict([1.0, 3.0], "mon") == 2
        each.update(1.2, "mon")
    assert combiner.weights.equals(plain.weights)


def test_a_save_over_another_jobs_steps_is_refused(tmp_path):
    path = tmp_path / "state"
    start = gpo.Combiner(2)
    start.predict([1.0, 2.0], "mon")
    start.save(path)
    one, two, idle = gpo.load(path), gpo.load(path), gpo.load(path)
    one.update(1.0, "mon")
    one.save(path)
    two.predict([1.0, 2.0], "tue")
    for stale in (two, idle, start, gpo.Combiner(2)):
        with pytest.raises(FileExistsError, match="did not come from"):
            stale.save(path)
    assert "learned=1, waiting=0" in repr(gpo.load(path))
    two.save(path, overwrite=True)
    assert "learned=0, waiting=2" in repr(gpo.load(path))


def test_a_save_that_loses_nothing_is_not_refused(tmp_path):
    state, backup = tmp_path / "state", tmp_path / "backup"
    state.touch()
    gpo.Combiner(2).save(state)
    for day in range(3):
        for combiner in (gpo.load(state), gpo.load(state)):  # The same job, run twice at once
            combiner.predict([1.0, 2.0], day)
            copy.copy(combiner).save(state)
            combiner.save(backup)
    assert "waiting=3" in repr(gpo.load(backup))


def test_a_revision_that_undoes_another_is_a_step_too(tmp_path):
    path = tmp_path / "state"
    stale = gpo.Combiner(2)
    stale.predict([1.0, 2.0], 0)
    stale.update(1.0, 0)
    stale.update(2.0, 0)
    stale.save(path)
    other = gpo.load(path)
    other.update(1.0, 0)
    other.save(path)
    with pytest.raises(FileExistsError):
        stale.save(path)


def test_a_file_of_another_kind_is_not_replaced(tmp_path):
    gpo.combine([[1, 2]], [1]).save(tmp_path / "result")
    (tmp_path / "notes").write_text("mine")
    for name in ("result", "notes"):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            gpo.Combiner(2).save(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        gpo.Combiner(2).save(tmp_path / "no/state")


def job(path, name, barrier):
    barrier.wait()
    for day in range(15):
        while True:
            combiner = gpo.load(path)
            combiner.predict([1.0, 2.0], (name, day))
            combiner.update(1.2, (name, day))
            try:
                combiner.save(path)
                break
            except FileExistsError:
                continue


def test_two_processes_that_try_again_lose_nothing(tmp_path):
    gpo.Combiner(2).save(tmp_path / "state")
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(2)
    jobs = [context.Process(target=job, args=(tmp_path / "state", x, barrier)) for x in "ab"]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join()
    assert "learned=30, waiting=0" in repr(gpo.load(tmp_path / "state"))


@pytest.mark.parametrize("name", ["342d608/combiner.npz", "version2-combiner.npz"])
def test_a_file_of_format_2_goes_on_and_its_new_labels_can_be_revised(name, tmp_path):
    path = tmp_path / "state"
    path.write_bytes((ROOT / "tests/fixtures" / name).read_bytes())
    revised, right = gpo.load(path), gpo.load(path)
    row = np.linspace(0, 1, len(right.weights))
    for combiner, outcome in ((revised, 0.9), (right, 0.2)):
        combiner.predict(row, "new")
        if name.startswith("version2"):  # It has rows that wait.
            combiner.update(outcome, "2024-01-20")
        combiner.update(outcome, "new")
    revised.save(path)
    with pytest.raises(FileExistsError):
        right.save(path)
    revised = gpo.load(path)
    assert not revised.weights.equals(right.weights)
    revised.update(0.2, "new")
    if name.startswith("version2"):
        revised.update(0.2, "2024-01-20")
        with pytest.raises(ValueError, match="format 2"):
            revised.update(0.2, "2024-01-02")
    assert revised.weights.equals(right.weights)
