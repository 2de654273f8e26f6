import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy import stats

import gposterior as gpo

AWKWARD = ["<b>x</b>", r"$\oops$", "a/b", "=1+1", "_hidden", "[red]y[/]"]


def drawn_text(figure):
    figure.canvas.draw()
    return [x.get_text().replace(r"\$", "$") for x in figure.findobj(Text) if x.get_visible()]


def test_a_comparison_shows_every_parameter_and_the_data_it_holds(engel_comparison):
    figure = engel_comparison.plot()
    assert {"a", "b", "sigma", "bayes", "abnormal", "bound"} <= set(drawn_text(figure))
    regret = engel_comparison["abnormal"].history["regret"]
    assert any(np.array_equal(line.get_ydata(), regret) for line in figure.axes[0].lines)


def test_a_method_keeps_its_colour(engel_comparison):
    run = engel_comparison["chi2"]
    figures = run.plot(), run.posterior.plot(), run.posterior.plot_weights()
    assert len({to_hex(figure.axes[0].lines[0].get_color()) for figure in figures}) == 1


def test_plots_take_axes_and_var_names(engel_comparison):
    figure, axes = plt.subplots(2, 2)
    assert engel_comparison.plot("b", axes=axes) is figure
    assert axes[1, 1].get_title("left") == "b"
    with pytest.raises(ValueError, match="needs 6 axes"):
        engel_comparison.plot(axes=axes)


def test_fifty_parameters_are_all_labelled():
    problem = gpo.Problem(stats.norm(np.zeros(50), 1), lambda x, _: (x**2).sum(1) / 20)
    labels = drawn_text(gpo.posterior(problem, random_seed=0).plot())
    assert {f"theta[{k}]" for k in range(50)} <= set(labels)


def test_labels_stay_text_in_plots_notebooks_and_files(tmp_path):
    losses = pd.DataFrame(np.random.default_rng(0).random((30, 6)), columns=AWKWARD)
    comparison = gpo.compare(losses, dict.fromkeys(AWKWARD, "hedge"))
    selection = gpo.select({label: losses[[label]] for label in AWKWARD})
    problem = gpo.Problem(dict.fromkeys(AWKWARD, stats.norm()), lambda x, _: x["a/b"] ** 2)
    posteriors = gpo.posterior(losses), gpo.posterior(problem, random_seed=0)
    for result in (comparison, selection, *posteriors):
        assert set(AWKWARD) <= set(drawn_text(result.plot()))
        assert all(label in repr(result) for label in AWKWARD)
        assert "<b>x</b>" not in result._repr_html_()
        assert "&lt;b&gt;x" in result._repr_html_()
    for post in posteriors:
        post.to_arviz().to_netcdf(str(tmp_path / "labels.nc"))


@pytest.mark.parametrize("rounds", [0, 1, 40])
def test_short_runs_and_dates_are_drawn(rounds):
    days = pd.date_range("2020", periods=rounds, tz="UTC")
    result = gpo.compare(pd.DataFrame(np.random.default_rng(0).random((rounds, 3)), days))
    assert "Final weights" in drawn_text(result.plot())
