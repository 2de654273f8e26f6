import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ANY_PRIOR, METHODS, engel_data, location, location_loss
from scipy import stats

import gposterior as gpo

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOSSES = np.random.default_rng(0).random((60, 7))
ROWS = np.random.default_rng(0).normal(np.repeat([0, 3], [10, 90]), 0.5)


def go_on(folder):
    """The second half of each saved run. It is called in a new process."""
    for path in Path(folder).glob("*.npz"):
        finite = path.stem.startswith("finite")
        learner = gpo.load(path, None if finite else location([0.0]))
        paid = learner.update(LOSSES[30:]) if finite else learner.observe(ROWS[10:])
        np.save(path.with_suffix(".npy"), np.append(paid, learner.weights))


def test_going_on_in_a_new_process_is_bit_for_bit_the_same(tmp_path):
    expected = {}
    for method, eta in [*((x, None) for x in METHODS), ("abnormal", "adaptive"), ("chi2", 0.5)]:
        learner = gpo.Learner(method, 7, eta=eta)
        learner.update(LOSSES[:30])
        learner.save(tmp_path / f"finite-{method}-{bool(eta)}.npz")
        paid = learner.update(LOSSES[30:])
        expected[f"finite-{method}-{bool(eta)}"] = np.append(paid, learner.weights)
    for method in ANY_PRIOR:
        learner = gpo.Learner(method, location([0.0]), loss_range=(0.9, 4), random_seed=0)
        learner.observe(ROWS[:10])
        learner.save(tmp_path / f"{method}.npz")
        expected[method] = np.append(learner.observe(ROWS[10:]), learner.weights)
    code = "import sys, files.test_saving as x; x.go_on(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=FIXTURES.parent, check=True)
    for name, want in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), want, name)


def test_a_learner_on_a_pymc_model_is_restored(engel, tmp_path):
    learner, data = gpo.Learner("bayes", engel, random_seed=0), engel_data()
    learner.observe(data[:5])
    learner.save(tmp_path / "engel")
    assert_array_equal(
        gpo.load(tmp_path / "engel", engel).observe(data[5:30]), learner.observe(data[5:30])
    )


def test_rows_of_every_kind_come_back(tmp_path):
    days = pd.date_range("2020", periods=4, tz="Europe/Brussels")
    frame = pd.DataFrame({"y": [0.0, 1, 2, 1], "who": list("abab"), "when": days}, days)
    frame["kind"], frame["count"] = pd.Categorical(list("uvuv")), pd.array([1, None, 2, 3])
    problem = gpo.Problem(stats.norm(), lambda x, rows: location_loss(x, rows["y"]), frame)
    learner = gpo.Learner("bayes", problem, random_seed=0)
    learner.observe(frame)
    learner.save(tmp_path / "rows")
    rows = gpo.load(tmp_path / "rows", problem)._state.chunks[0].data
    pd.testing.assert_frame_equal(rows, frame, check_freq=False)


def test_adapted_nodes_keep_their_errors(tmp_path):
    problem = location([1.0, 2.0])
    nodes = gpo.Nodes.adapt(problem, random_seed=0)
    nodes.save(tmp_path / "nodes")
    first, again = (gpo.posterior(problem, nodes=x) for x in (nodes, gpo.load(tmp_path / "nodes")))
    pd.testing.assert_frame_equal(first.summary(), again.summary())
    with pytest.raises(ValueError, match="stored losses"):
        gpo.load(tmp_path / "nodes", location([1.0, 2.5]))


def test_functions_are_given_again_and_checked(tmp_path):
    path, cubic = tmp_path / "state", gpo.Regularizer(lambda x: x**3, lambda x: 3 * x**2)
    learner = gpo.Learner(cubic, location([0.0]), eta=lambda t: 1 / t, random_seed=0)
    learner.observe([1.0, 2.0])
    learner.save(path)
    right = {"problem": location([5.0]), "method": cubic, "eta": lambda t: 1 / t}
    assert_array_equal(gpo.load(path, **right).weights, learner.weights)
    other_loss = gpo.Problem(stats.norm(), lambda x, y: abs(y[:, None] - x), [0.0])
    for change, message in [
        ({"problem": None}, "give it again"),
        ({"problem": other_loss}, "stored losses"),
        ({"problem": location([0.0], prior_sd=2)}, "prior"),
        ({"method": None}, "pass method="),
        ({"eta": lambda t: 2 / t}, "not those"),
    ]:
        with pytest.raises(ValueError, match=f"state.*{message}"):
            gpo.load(path, **right | change)


def test_files_of_version_1_open():
    expected = json.loads((FIXTURES / "version1.json").read_text())
    for method in METHODS:
        learner = gpo.load(FIXTURES / f"version1-{method}.npz")
        assert list(learner.posterior.summary().index) == list("abcdefg")
        learner.update(LOSSES[30:])
        assert_allclose(learner.weights, gpo.posterior(LOSSES, method).weights, atol=1e-9)
    learner = gpo.load(FIXTURES / "version1-stream.npz", location([0.0]))
    assert learner.posterior.expect(lambda x: x) == pytest.approx(expected["stream_mean"])
    learner.observe(ROWS[10:])
    assert learner.posterior.expect(lambda x: x) == pytest.approx(ROWS.sum() / 101, abs=0.015)
    post = gpo.posterior(location([1.0]), nodes=gpo.load(FIXTURES / "version1-nodes.npz"))
    assert post.log_evidence == pytest.approx(expected["nodes_log_evidence"])


def test_newer_truncated_and_foreign_files_are_named(tmp_path):
    path = tmp_path / "state.npz"
    gpo.Learner("bayes", 100).save(path)
    whole = path.read_bytes()
    for size in (0, 2, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"state\.npz.*truncated"):
            gpo.load(path)
    newer = json.dumps({"format": "gposterior", "version": 99}).encode()
    for write, message in [
        (lambda: np.savez(path, header=np.frombuffer(newer, np.uint8)), "version 99.*upgrade"),
        (lambda: np.savez(path, x=np.ones(3)), "not a file that gposterior saved"),
        (lambda: path.write_text("a,b\n1,2\n"), "not a file that gposterior saved"),
    ]:
        write()
        with pytest.raises(ValueError, match=rf"state\.npz.*{message}"):
            gpo.load(path)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    gpo.Learner("bayes", 2).save(tmp_path / "state")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gpo.Learner("bayes", 3).save(tmp_path / "state")
    assert len(gpo.load(tmp_path / "state").weights) == 2
    assert os.listdir(tmp_path) == ["state"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_killed_while_saving_leaves_a_file_that_opens(tmp_path):
    learner, context = gpo.Learner("bayes", 20_000), multiprocessing.get_context("fork")
    learner.save(tmp_path / "state")

    def save_forever(started):
        started.send(None)
        while True:
            learner.save(tmp_path / "state")

    for delay in np.random.default_rng(0).uniform(0.001, 0.02, 50):
        waiting, started = context.Pipe()
        (process := context.Process(target=save_forever, args=[started])).start()
        waiting.recv()
        time.sleep(delay)
        process.kill()
        process.join()
        assert len(gpo.load(tmp_path / "state").weights) == 20_000
