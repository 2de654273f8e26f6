"""`nested` and `subsets` against exact answers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import mixed
import numpy as np
import pymc as pm
import pytest
import subsets
from numpy.testing import assert_allclose, assert_array_equal
from regressions import linear, simulated, two_modes
from scipy import integrate, special, stats

import gposterior as gpo
from gposterior._files.result import data_of
from gposterior._selection.terms import weighing

X, Y = simulated(60, 11, [0.8, 0.35, 0.3])
NAMES = [f"beta[{j}]" for j in range(11)]


@pytest.fixture(scope="module")
def model():
    return linear(X, Y)


@pytest.fixture(scope="module")
def exact():
    return subsets.every_subset(X, Y)


@pytest.fixture(scope="module")
def walked(model):
    return gpo.select(gpo.subsets(model, "beta"), random_seed=0)


@pytest.fixture(scope="module")
def listed(model):
    return gpo.select(gpo.nested(model, "beta"), random_seed=0)


def assert_inclusion(selection, exact, most_error=0.012):
    errors = data_of(selection).inclusion_errors
    assert errors.max() < most_error
    assert (abs(selection.inclusion - exact) <= 4 * errors + 1e-9).all()


def assert_evidences(selection, exact):
    table = selection.table
    matters = (table["probability"] > 1e-3).to_numpy()
    errors = table["log_evidence_error"][matters]
    assert errors.max() < 0.1
    assert (abs(table["log_evidence"] - exact)[matters] <= 4.5 * errors + 1e-6).all()


def masks_of(selection):
    terms = selection.inclusion.index
    return np.array([terms.isin(label) for label in selection.probabilities.index])


def test_a_walk_gives_the_exact_inclusions_and_averages(walked, exact):
    masks, evidences, means = exact
    shares = special.softmax(evidences + subsets.log_prior(masks))
    assert_inclusion(walked, shares @ masks)
    summary = walked.summary("beta")
    assert (abs(summary["mean"] - shares @ means) < 4 * summary["mcse"] + 1e-4).all()
    assert_allclose(summary["probability"], walked.inclusion)
    assert_allclose(walked.expect(lambda _, theta: theta["beta"]), summary["mean"])
    assert_allclose(walked.expect(lambda _, theta: theta["beta"] != 0), walked.inclusion)
    size = walked.expect(lambda label, theta: np.full(len(theta["a"]), len(label)))
    assert size == pytest.approx(walked.inclusion.sum())

    places = masks_of(walked) @ 2 ** np.arange(11)[::-1]
    table = walked.table
    assert table["probability"].is_monotonic_decreasing
    assert_allclose(table["prior"], special.softmax(subsets.log_prior(masks))[places])
    assert walked.unvisited == pytest.approx(1 - table["prior"].sum())
    assert (abs(table["probability"] - shares[places]) < 4 * table["mcse"])[:10].all()
    assert_evidences(walked, evidences[places])


def test_equal_classes(model, exact):
    masks, evidences, _ = exact
    selection = gpo.select(gpo.subsets(model, "beta"), class_prior="equal", random_seed=0)
    assert_inclusion(selection, special.softmax(evidences) @ masks)


def test_weak_terms_leave_weight_on_large_classes_and_the_errors_stay_honest():
    """With orthogonal predictors and known noise, a class's Bayes factor is a product."""
    rng = np.random.default_rng(0)
    x = np.linalg.qr(rng.normal(size=(25, 20)))[0]
    scores = rng.normal(0, 1.2, 20)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=20), 1, observed=x @ scores)
    factors = np.exp(scores**2 / 4) / np.sqrt(2)
    prior = np.exp(subsets.log_prior(np.tri(21, 20, -1)))
    without = np.array([np.poly(-np.delete(factors, j)) @ prior[1:] for j in range(20)])
    exact = factors * without / (np.poly(-factors) @ prior)
    misses = []
    for seed in range(4):
        selection = gpo.select(gpo.subsets(model, "beta"), nodes=1000, random_seed=seed)
        misses.append((selection.inclusion - exact) / data_of(selection).inclusion_errors)
    assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 1.7


def test_nested_classes_are_labelled_by_their_size(listed):
    evidences = np.array([subsets.fit(X[:, :k], Y)[0] for k in range(12)])
    shares = special.softmax(evidences - 2 * np.log(np.arange(1, 13)))
    assert listed.probabilities.index.tolist() == list(range(12))
    assert listed.unvisited == 0
    assert_evidences(listed, evidences)
    assert_inclusion(listed, np.cumsum(shares[::-1])[-2::-1])
    for k in (0, 2):
        alone = listed.posterior(k)
        assert alone.log_evidence == pytest.approx(evidences[k], abs=4 * alone.log_evidence_error)
        assert (alone.summary("beta")["sd"] > 0).tolist() == [j < k for j in range(11)]


def test_new_rows_are_scored_and_predicted_by_the_average(model):
    selection = gpo.select(gpo.nested(model, "beta"), random_seed=0)
    new_x, new_y = simulated(1, 11, [0.8], seed=1)

    def log_total(x, y):
        return special.logsumexp(
            [subsets.fit(x[:, :k], y)[0] - 2 * np.log(k + 1) for k in range(12)]
        )

    exact = log_total(np.vstack([X, new_x]), np.append(Y, new_y)) - log_total(X, Y)
    score = selection.log_predictive({"x": new_x, "outcome": new_y})
    assert score.iloc[0] == pytest.approx(exact, abs=0.015)
    mean = selection.expect(lambda _, theta: theta["a"] + theta["beta"] @ new_x[0])
    predicted = selection.predict({"x": new_x}, calibrated=True, random_seed=0)
    assert predicted["mean"].iloc[0] == pytest.approx(mean, abs=0.01)


def test_terms_that_are_not_named_are_kept_and_a_rate_tempers_every_class(model):
    """Two copies of the rows at half the rate are the rows themselves."""
    twice = linear(np.vstack([X, X]), np.append(Y, Y))
    selection = gpo.select(gpo.subsets(twice, ["beta[2]", "beta[1]"]), eta=0.5, random_seed=0)
    assert selection.inclusion.index.tolist() == ["beta[2]", "beta[1]"]
    kept = np.ones((4, 11), bool)
    kept[:, [2, 1]] = masks_of(selection)
    assert_evidences(selection, [subsets.fit(X[:, mask], Y)[0] for mask in kept])


def test_outliers_do_not_bring_in_a_term_under_robustness():
    x, y = simulated(100, 3, [1.0], correlation=0)
    worst = np.argsort(x[:, 2])[-6:]
    y[worst] += 12
    family = gpo.subsets(linear(x, y), "beta")
    assert gpo.select(family, nodes=1000, random_seed=0).inclusion["beta[2]"] > 0.99
    robust = gpo.select(family, robustness=0.5, nodes=1000, random_seed=0)
    assert robust.inclusion["beta[0]"] > 0.99 > 0.3 > robust.inclusion["beta[2]"]
    for label, row in robust.table[:2].iterrows():
        alone = robust.posterior(label)
        error = np.hypot(alone.log_evidence_error, row["log_evidence_error"])
        assert row["log_evidence"] == pytest.approx(alone.log_evidence, abs=4 * error)


def test_terms_beside_a_random_intercept():
    x, y = simulated(60, 2, [0.35, 0.2])
    group = np.arange(60) % 10
    y = y + np.random.default_rng(1).normal(0, 0.5, 10)[group]
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=10)
        mean = x @ pm.Normal("beta", shape=2) + effects[group]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    selection = gpo.select(gpo.subsets(model, "beta"), random_seed=0)

    def log_evidence(mask):
        design = np.column_stack([x[:, mask], np.eye(10)[group]])
        fixed = np.ones(mask.sum())
        exact = mixed.posterior(design, y, lambda tau: np.r_[fixed, np.full(10, tau)], [1, 1])
        return exact.log_evidence

    assert not data_of(selection).sampled
    assert_evidences(selection, list(map(log_evidence, masks_of(selection))))


def test_a_shared_scale_a_bounded_prior_and_a_term_that_sets_another_prior():
    """Each has its own row, so the evidence is a product of integrals in one dimension."""
    y = np.array([1.5, 2.0, 1.2, 1.8])
    with pm.Model() as model:
        shrunk = pm.Normal("shrunk", 0, pm.HalfNormal("tau"), shape=2)
        bounded = pm.Uniform("bounded", -1, 3)
        child = pm.Normal("child", pm.Laplace("parent", 0, 1), 1)
        pm.Normal("y", pm.math.concatenate([shrunk, [bounded], [child]]), 1, observed=y)
    family = gpo.subsets(model, ["shrunk", "bounded", "parent"])
    selection = gpo.select(family, random_seed=0)
    normal = stats.norm.pdf

    def log_evidence(mask):
        def given_scale(tau):
            return 2 * normal(tau) * normal(y[:2], 0, np.hypot(1, tau * mask[:2])).prod()

        def given_parent(parent):
            return stats.laplace.pdf(parent) * normal(y[3], parent * mask[3], np.sqrt(2))

        third = np.diff(stats.norm.cdf([-1, 3], y[2]))[0] / 4 if mask[2] else normal(y[2])
        fourth = integrate.quad(given_parent, -20, 20, points=[0])[0]
        return np.log(integrate.quad(given_scale, 0, 8)[0] * third * fourth)

    assert_evidences(selection, list(map(log_evidence, masks_of(selection))))

    # One class as a model of its own: its gradient is that of its density.
    mask = np.array([False, True, False, False])
    source = family.source(mask)
    points = np.random.default_rng(0).normal(size=(1, 3)) + 1e-6 * np.eye(4, 3)
    log_prior, values = source.prior.evaluate(points)
    heights = log_prior - source.losses(values, 0, 4).sum(axis=0)
    compiled, slopes = source.gradient(np.ones(4), np.zeros(4), None)(points)
    assert_allclose(compiled, heights)
    assert_allclose(slopes[3], (heights[:3] - heights[3]) / 1e-6, atol=1e-4)
    alone = selection.posterior("shrunk[1]")
    assert alone.log_evidence == pytest.approx(log_evidence(mask), abs=4 * alone.log_evidence_error)


def test_a_prior_that_is_not_normalised_is_scaled_as_the_ladder_scales_it():
    x, y = X[:20, :2], Y[:20]
    with pm.Model() as model:
        a = pm.Normal("a", 0, np.sqrt(2))
        pm.Potential("narrower", 3 - a**2 / 4)
        pm.Normal("y", a + x @ pm.Normal("beta", shape=2), pm.HalfNormal("sigma"), observed=y)
    family = gpo.subsets(gpo.Problem.from_pymc(model, loss="y"), "beta")
    selection = gpo.select(family, random_seed=0)
    assert_evidences(selection, [subsets.fit(x[:, mask], y)[0] for mask in masks_of(selection)])


def test_classes_that_fit_poorly_go_to_the_ladder(model, monkeypatch):
    monkeypatch.setattr(weighing, "_LEAST_EFFICIENCY", 0.86)
    selection = gpo.select(gpo.nested(model, "beta"), nodes=2000, random_seed=0)
    data = data_of(selection)
    assert 0 < len(data.sampled) < 12
    evidences = np.array([subsets.fit(X[:, :k], Y)[0] for k in range(12)])
    assert_evidences(selection, evidences)
    shares = special.softmax(evidences - 2 * np.log(np.arange(1, 13)))
    assert_inclusion(selection, np.cumsum(shares[::-1])[-2::-1], most_error=0.02)
    assert_allclose(selection.expect(lambda _, theta: theta["beta"] != 0), selection.inclusion)


def test_a_second_mode_is_not_lost():
    family, x, y = two_modes(terms=1)
    selection = gpo.select(family, nodes=1000, random_seed=0)
    roots = np.linspace(-4, 4, 4001)

    def log_evidence(mask):
        noise = stats.multivariate_normal(cov=np.eye(40) + x[:, mask] @ x[:, mask].T)
        log_joint = noise.logpdf(y - roots[:, None] ** 2) + stats.norm.logpdf(roots, 0.2, 2)
        return special.logsumexp(log_joint) + np.log(roots[1] - roots[0])

    assert_evidences(selection, list(map(log_evidence, masks_of(selection))))


@pytest.mark.parametrize("method", ["abnormal", "hedge"])
def test_other_methods_play_on_the_union_as_on_grids(method):
    x, y = simulated(25, 2, [0.8, 0.3])
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=2), 1, observed=y)
    selection = gpo.select(
        gpo.nested(model, "beta"), method, loss_range=(0.9, 4), nodes=2000, random_seed=0
    )

    axis = stats.norm.ppf((np.arange(120) + 0.5) / 120)
    plane = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    grids = [np.zeros((1, 2)), np.column_stack([axis, 0 * axis]), plane]
    nodes = gpo.Nodes.union([gpo.Nodes(grid, np.zeros(len(grid))) for grid in grids])

    def loss(beta, rows):
        return -stats.norm.logpdf(rows[:, :1], rows[:, 1:] @ beta.T)

    problem = gpo.Problem(stats.norm(np.zeros(2)), loss, np.column_stack([y, x]))
    exact = gpo.run(problem, method, loss_range=(0.9, 4), nodes=nodes)
    table = selection.table
    shares = np.add.reduceat(exact.posterior.weights, [0, 1, 121])
    assert (abs(table["probability"] - shares) < 4 * table["mcse"] + 0.002).all()
    assert selection.run.losses.sum() == pytest.approx(exact.losses.sum(), rel=0.02)
    assert (table["regret"] < table["bound"]).all()
    assert_allclose(selection.inclusion, [1 - table["probability"][0], table["probability"][2]])


def test_bayes_plays_its_path_only_when_asked(tmp_path):
    x, y = simulated(8, 1, [1.0])
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=1), 1, observed=y)
    selection = gpo.select(gpo.nested(model, "beta"), nodes=1000, random_seed=0)
    assert selection.table["regret"].isna().all()
    evidences = [stats.multivariate_normal(cov=np.eye(8) + k * x @ x.T).logpdf(y) for k in (0, 1)]
    log_score = selection.run.history["log_score"].sum()
    assert log_score == pytest.approx(special.logsumexp(evidences, b=[0.8, 0.2]), abs=0.1)
    regret = selection.run.losses.sum() + stats.norm.logpdf(y).sum()
    assert selection.table["regret"][0] == pytest.approx(regret)
    selection.save(tmp_path / "played.npz")
    assert gpo.load(tmp_path / "played.npz").table.equals(selection.table)


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_the_print_says_when_the_priors_decide(scale):
    x, y = simulated(60, 7, np.full(7, 0.3), seed=2, correlation=0)
    masks = subsets.every_subset(x, y)[0]

    def inclusion(factor):
        evidences = subsets.every_subset(x * factor, y, scale)[1]
        return special.softmax(evidences + subsets.log_prior(masks)) @ masks

    shift = max(abs(inclusion(factor) - inclusion(1)).max() for factor in (0.5, 2))
    assert shift > 0.3 if scale < 1 else shift < 0.2
    selection = gpo.select(gpo.subsets(linear(x, y, scale), "beta"), random_seed=0)
    assert ("The priors decide" in repr(selection)) == (shift > 0.25)


class Pickling(ThreadPoolExecutor):
    """What a task returns comes back as it would from another process."""

    def submit(self, function, *arguments):
        return super().submit(lambda: pickle.loads(pickle.dumps(function(*arguments))))


def test_an_executor_changes_no_digit(model, walked):
    with Pickling(2) as executor:
        spread = gpo.select(gpo.subsets(model, "beta"), random_seed=0, executor=executor)
    assert spread.table.equals(walked.table)
    assert spread.summary().equals(walked.summary())


def test_a_saved_selection_opens_whole(model, walked, tmp_path):
    path = tmp_path / "terms.npz"
    walked.save(path)
    loaded = gpo.load(path)
    assert isinstance(loaded, gpo.Selection)
    assert repr(loaded) == repr(walked)
    assert loaded.table.equals(walked.table)
    assert loaded.summary().equals(walked.summary())
    best, minor = walked.probabilities.index[[0, 9]]
    assert loaded.posterior(best[::-1]).summary().equals(walked.posterior(best).summary())
    with pytest.raises(ValueError, match="needs the model"):
        loaded.posterior(minor)
    for problem in (model, gpo.subsets(model, "beta")):
        restored = gpo.load(path, problem)
        assert restored.predict({"x": X[:2]}, random_seed=0).shape == (2, 4)
    assert_array_equal(restored.posterior(minor).weights, walked.posterior(minor).weights)
    with pytest.raises(ValueError, match="does not reproduce"):
        gpo.load(path, linear(X, Y + 1))


def test_the_plot_shows_which_terms_the_best_classes_hold(walked):
    classes_ax, inclusion_ax = walked.plot().axes
    cells = classes_ax.collections[0].get_array()
    assert_array_equal(cells.T, masks_of(walked)[: cells.shape[1]])
    assert_allclose([bar.get_width() for bar in inclusion_ax.patches], walked.inclusion)
    assert [x.get_text() for x in classes_ax.get_yticklabels()] == NAMES


def test_what_a_result_cannot_give_is_explained(model, walked, listed):
    with pytest.raises(ValueError, match="over 1,000"):
        _ = walked.run
    with pytest.raises(KeyError, match="tuple of some"):
        walked.posterior(("beta[11]",))
    with pytest.raises(KeyError, match="0 to 11"):
        listed.posterior(12)
    with pytest.raises(ValueError, match="2,048 classes, past the limit"):
        gpo.select(gpo.subsets(model, "beta"), "abnormal")
    with pytest.raises(ValueError, match="gpo.nested or gpo.subsets"):
        _ = gpo.select([[[0.0]]]).inclusion
