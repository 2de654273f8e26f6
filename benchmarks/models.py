"""Whole jobs, beside PyMC's own ways of doing them."""

import subprocess
import sys

import numpy as np

import gposterior as gpo
from benchmarks import nuts
from benchmarks.measure import header, in_new_process, quiet_pymc, ratios, row, spread, timed
from gposterior._models.problem import as_evaluator
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodes import unwrapped
from tests.problems import engel_data, engel_model


def losses_against_pymc():
    pm, model = quiet_pymc(), engel_model()
    draws = gpo.posterior(model, random_seed=0).to_arviz(log_likelihood=False)
    nodes = gpo.Nodes({name: x.values[0] for name, x in draws.posterior.items()})
    options = {"model": model, "extend_inferencedata": False, "progressbar": False}
    return ratios(
        lambda: timed(lambda: pm.compute_log_likelihood(draws, **options))[1],
        lambda: timed(lambda: list(NodeLosses(as_evaluator(model), unwrapped(nodes)).blocks()))[1],
    )


def scores_against_refits():
    """Compiling counts once on each side: nutpie swaps the rows in with `with_data`."""
    pm, data = quiet_pymc(), engel_data()

    def regression():
        with pm.Model() as model:
            income, foodexp = (pm.Data(name, x.to_numpy()) for name, x in data.items())
            mean = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * income
            pm.Normal("food", mean, pm.HalfNormal("sigma", 2), observed=foodexp, shape=income.shape)
        return model

    def refits():
        ready, seconds = timed(lambda: nuts.compiled(regression()))
        seen = [{name: x.to_numpy()[:rows] for name, x in data.items()} for rows in (40, 120, 200)]
        each = timed(lambda: [nuts.draws(ready.with_data(**x)) for x in seen])[1] / len(seen)
        return seconds + len(data) * each

    return ratios(refits, lambda: timed(lambda: gpo.compare(regression(), "bayes").table)[1], 3)


def fresh(code):
    times = [
        timed(lambda: subprocess.run([sys.executable, "-c", code], check=True))[1] for _ in range(6)
    ]
    return times[1:]


def engel_comparison():
    model = engel_model()
    return [timed(lambda: gpo.compare(model).table)[1] for _ in range(4)]


def wide_run():
    losses = gpo.environments.hadamard(repeats=7937, rounds=10_000)
    return timed(lambda: gpo.run(losses).regret())[1]


def many_updates():
    import tracemalloc

    learner, rows = gpo.Learner("abnormal", 10), np.random.default_rng(0).random((1000, 10))
    learner.update(rows[0])
    tracemalloc.start()
    for t in range(10**6):
        learner.update(rows[t % 1000])
    return tracemalloc.get_traced_memory()[0]


def main():
    header("times faster", "ratio")
    row("Engel's losses than `pm.compute_log_likelihood`", spread(losses_against_pymc()))
    row("Engel's 235 one-step-ahead scores than refits by nutpie", spread(scores_against_refits()))

    header("in a new process", "seconds", "peak MB")
    row("`import gposterior`", spread(fresh("import gposterior")), "")
    row("that, and a first `run`", spread(fresh("import gposterior as g; g.run([[0, 1]])")), "")
    (first, *later), peak = in_new_process(engel_comparison)
    row("`compare` on Engel's PyMC model, compiling included", f"{first:.1f}", "")
    row("the same again", spread(later), f"{peak:.0f}")
    row("`run` on 10⁶ experts over 10⁴ rounds", *(f"{x:,.0f}" for x in in_new_process(wide_run)))
    print(f"\n10⁶ updates of a finite Learner left {many_updates():,} bytes allocated.")


if __name__ == "__main__":
    main()
