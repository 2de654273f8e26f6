"""Large models against their references, with times beside nutpie's.

python -m benchmarks.hierarchies CLONE [posteriors | radon | sphere | paths | MODEL ...]

CLONE is the path of a clone of posteriordb. Each row is measured in a new process, on a model that
is built anew, after a small call has warmed the caches on disk.
"""

import sys

import pandas as pd

import gposterior as gpo
from benchmarks import nuts, posteriordb
from benchmarks.measure import describe_machine, header, in_new_process, row, timed, warned
from tests import exact, problems


def measured(call, make_model, *arguments, **options):
    """The result, whether it warned, and the seconds."""
    (result, doubt), seconds = timed(
        lambda: warned(lambda: call(make_model(), *arguments, random_seed=0, **options))
    )
    return result, doubt, seconds


def misses(post, reference):
    mean, sd = pd.Series(reference["mean"]), pd.Series(reference["sd"])
    found, evidence = post.summary().loc[mean.index], reference.get("log_evidence")
    return (
        f"{(abs(found['mean'] - mean) / sd).max():.2f}",
        f"{abs(found['sd'] / sd - 1).max():.0%}",
        f"{post.log_evidence - evidence:+.2f}" if evidence else "",
    )


def maker(clone, name):
    return lambda: posteriordb.load(clone, name)[0]


def one_posterior(clone, name):
    make, reference = maker(clone, name), posteriordb.load(clone, name)[1]
    measured(gpo.posterior, make, nodes=100)
    post, doubt, seconds = measured(gpo.posterior, make)
    return misses(post, reference), doubt, seconds


def one_from_trace(clone, name):
    make, reference = maker(clone, name), posteriordb.load(clone, name)[1]
    trace, baseline = nuts.fit(make)
    measured(gpo.posterior, make, nodes=trace)
    post, doubt, seconds = measured(gpo.posterior, make, nodes=trace)
    return misses(post, reference), doubt, seconds, baseline


def posteriors(clone):
    header(
        "model",
        "from",
        "mean, in sds",
        "sd",
        "log evidence",
        "warned",
        "seconds",
        "fits",
        "peak MB",
    )
    for name in [x for x in posteriordb.LARGE if x in sys.argv] or posteriordb.LARGE:
        plain, peak = in_new_process(one_posterior, clone, name)
        (*traced, baseline), _ = in_new_process(one_from_trace, clone, name)
        for origin, (off, doubt, seconds), memory in (
            ("nothing", plain, f"{peak:.0f}"),
            ("a trace", traced, ""),
        ):
            row(
                f"`{name}`",
                origin,
                *off,
                doubt,
                f"{seconds:.1f}",
                f"{seconds / baseline:.1f}",
                memory,
            )


def radon(clone):
    make, reference = maker(clone, "radon"), posteriordb.load(clone, "radon")[1]
    baseline = nuts.fit(make)[1]
    measured(gpo.posterior, make, nodes=100)
    header(f"`radon`, where nutpie takes {baseline:.1f} s", "seconds", "fits", "warned")
    for call, arguments in (
        (gpo.posterior, ["abnormal"]),
        (gpo.run, ["bayes"]),
        (gpo.compare, []),
    ):
        result, doubt, seconds = measured(call, make, *arguments)
        row(
            " ".join([call.__name__, *arguments]),
            f"{seconds:.0f}",
            f"{seconds / baseline:.1f}",
            doubt,
        )
        if call is gpo.run:
            scores = result.history["log_score"].cumsum().to_numpy()
    truths = reference["log_score_after"] | {len(scores): reference["log_evidence"]}
    print(
        "\nErrors of the log score:",
        {n: f"{scores[int(n) - 1] - x:+.2f}" for n, x in truths.items()},
    )


def one_sphere(method):
    model, y = problems.sphere_model(500)
    post, doubt, seconds = measured(gpo.posterior, lambda: model, method, eta=1)
    want = exact.posterior(method, y, 1)
    squares = post.expect(lambda x: ((x["theta"] - y.mean(axis=0)) ** 2).sum(axis=1))
    loss = len(y) / 2 * (squares + y.var(axis=0).sum())
    off = (
        f"{(loss - want.loss) / want.loss_sd:+.2f}",
        f"{post.kl / want.kl - 1:+.2%} of {want.kl:.1f}",
    )
    return *off, doubt, f"{seconds:.0f}"


def sphere(_):
    header("500 dimensions, η = 1", "loss, in sds", "KL", "warned", "seconds", "peak MB")
    for method in ("bayes", "chi2", "abnormal"):
        cells, peak = in_new_process(one_sphere, method)
        row(f"`{method}`", *cells, f"{peak:.0f}")


def paths(_):
    header("parameters", "exact regret", "found, 8 seeds", "warnings", "seconds")
    for size in (25, 50):
        model, regret = problems.online_regression_model(size)
        runs = [
            timed(lambda m=model, s=x: warned(lambda: gpo.run(m, "bayes", random_seed=s)))
            for x in range(8)
        ]
        found = ", ".join(f"{run.regret('bayes') / regret - 1:+.1%}" for (run, _), _ in runs)
        row(size, f"{regret:.1f}", found, sum(doubt for (_, doubt), _ in runs), f"{runs[1][1]:.0f}")


if __name__ == "__main__":
    describe_machine()
    for part in (posteriors, radon, sphere, paths):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(sys.argv[1])
