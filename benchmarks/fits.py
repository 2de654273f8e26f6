"""Whole calls beside one fit by nutpie, and their accuracy on the hardest kinds of model.

python -m benchmarks.fits times CLONE [JOB ...]
python -m benchmarks.fits [features | accuracy] [MODEL ...]

CLONE is the path of a clone of posteriordb. Each job runs in a new process, and each call on a
model that is built anew. The two sides take turns, after a first call of each.
"""

import sys
from functools import partial

import numpy as np

import gposterior as gpo
from benchmarks import kinds, nuts, posteriordb
from benchmarks.measure import (
    describe_machine,
    header,
    in_new_process,
    ratios,
    row,
    spread,
    timed,
    warned,
)
from benchmarks.tall import regression

REGRESSIONS = ("normal", "poisson", "negative binomial")
JOBS = dict.fromkeys(["wells", *REGRESSIONS, "radon"], "compare") | dict.fromkeys(
    ["poll", "irt", "curve", "mixture", "radon_all", "areas"], "posterior"
)
REPEATS = 3


def maker(clone, name):
    if name in REGRESSIONS:
        return partial(regression, name, 3020)
    return kinds.MODELS.get(name) or (lambda: posteriordb.load(clone, name)[0])


def our_seconds(call, make, seed):
    def work():
        result = getattr(gpo, call)(kinds.problem(make()), random_seed=seed)
        return result.table if call == "compare" else result

    return timed(work)[1]


def _first_call(clone, name):
    return our_seconds(JOBS[name], maker(clone, name), 0)


def _in_turn(clone, name):
    make = maker(clone, name)
    our_seconds(JOBS[name], make, 0)
    nuts.draws(nuts.compiled(make()))
    return np.array(
        [
            (
                our_seconds(JOBS[name], make, seed),
                timed(lambda: nuts.draws(nuts.compiled(make())))[1],
            )
            for seed in range(1, 1 + REPEATS)
        ]
    ).T


def times(clone, *names):
    header("call", "model", "seconds", "fits", "first call in a process, s", "its peak MB")
    for name in names or JOBS:
        (ours, theirs), _ = in_new_process(_in_turn, clone, name)
        first, peak = in_new_process(_first_call, clone, name)
        cells = (spread(ours), spread(ours / theirs), f"{first:.1f}", f"{peak:.0f}")
        row(f"`{JOBS[name]}`", name, *cells)


def features():
    def seconds(is_basis_given):
        return our_seconds("posterior", partial(kinds.curve, is_basis_given=is_basis_given), 0)

    found = ratios(partial(seconds, False), partial(seconds, True))
    print("A basis in the graph, over one that is given:", spread(found))


def reference(name):
    """The means and sds of a long run, with its worst R-hat and effective size."""
    import arviz as az
    import nutpie

    model = kinds.MODELS[name]()
    starts = {"initial_points": kinds.COMPONENTS} if name == "mixture" else {}
    compiled = nutpie.compile_pymc_model(model, **starts)
    trace = nutpie.sample(
        compiled, draws=5000, chains=4, target_accept=0.95, seed=0, progress_bar=False
    )
    return az.summary(trace, var_names=[x.name for x in model.free_RVs], round_to="none")


def accuracy(*names):
    header("model", "mean, in sds", "sd", "warned", "reference: worst R-hat", "least ESS")
    for name in names or kinds.MODELS:
        wanted = reference(name)
        problem = kinds.problem(kinds.MODELS[name]())
        post, doubt = warned(partial(gpo.posterior, problem, random_seed=0))
        found = post.summary(list(wanted.index.str.partition("[").unique(0))).loc[wanted.index]
        row(
            f"`{name}`",
            f"{(abs(found['mean'] - wanted['mean']) / wanted['sd']).max():.2f}",
            f"{abs(found['sd'] / wanted['sd'] - 1).max():.0%}",
            doubt,
            f"{wanted['r_hat'].max():.3f}",
            f"{wanted['ess_bulk'].min():.0f}",
        )


if __name__ == "__main__":
    describe_machine()
    {"times": times, "features": features, "accuracy": accuracy}[sys.argv[1]](*sys.argv[2:])
