"""How often the report names a fault, how often it sees one that is not there, and its time.

python -m benchmarks.report [faults | right] [DATA_SETS]
python -m benchmarks.report studies FOLDER
python -m benchmarks.report times FOLDER CLONE

`benchmarks/studies.py` says what FOLDER holds, and CLONE is the path of a clone of posteriordb.
"""

import sys
from collections import Counter

import numpy as np

import gposterior as gpo
from benchmarks import nuts, posteriordb, studies
from benchmarks.measure import header, in_new_process, quiet_pymc, row, timed, warned
from tests import planted

SIZES = (30, 60, 120, 300, 1000)


def kinds(problem, seed):
    """Those that the report finds, in its order, and whether it warned."""
    result, doubt = warned(lambda: gpo.report(problem, random_seed=seed, progressbar=False))
    return result.findings["kind"].tolist(), doubt


def tally(names):
    return ", ".join(f"{name} {count}" for name, count in Counter(names).most_common())


def faults(data_sets=30):
    header("fault", "kind", "found", "first", "others that came first")
    for name, (kind, _, _) in planted.FAULTS.items():
        allowed = {"shape", "outliers"} if kind in ("shape", "outliers") else {kind}
        reports = [
            kinds(planted.faulty(name, np.random.default_rng(seed)), seed)[0]
            for seed in range(data_sets)
        ]
        found = sum(bool(allowed.intersection(x)) for x in reports)
        others = [x[0] if x else "none" for x in reports if not allowed.intersection(x[:1])]
        row(
            name,
            kind,
            f"{found}/{data_sets}",
            f"{data_sets - len(others)}/{data_sets}",
            tally(others),
        )


def right(data_sets=10):
    """So many of each family and size."""
    header("model", "reports", "with a finding", "with a warning", "kinds")
    for family in planted.FAMILIES:
        results = [
            kinds(
                planted.right(family, rows, np.random.default_rng([rows, seed, len(family)])), seed
            )
            for rows in SIZES
            for seed in range(data_sets)
        ]
        reports, doubts = zip(*results, strict=True)
        names = [kind for x in reports for kind in x]
        row(family, len(reports), sum(map(bool, reports)), sum(doubts), tally(names))


def cases(folder):
    header("study", "as it should be, of 3 seeds", "findings, at the last seed")
    for name, (may_be_first, needed) in studies.FINDINGS.items():
        reports = [kinds(studies.model(folder, name), seed)[0] for seed in range(3)]
        good = [needed in x and (not may_be_first or x[0] in may_be_first) for x in reports]
        row(name, sum(good), ", ".join(reports[-1]))
    header("study", "should be picked", "mend picks", "its probability")
    for name, kind in studies.MENDED.items():
        selection = gpo.report(studies.model(folder, name), random_seed=0).mend(0)
        row(name, kind, selection.probabilities.idxmax(), f"{selection.probabilities.max():.3f}")


def _times(folder, clone, name):
    """Medians of calls that take turns, each on a model that is built anew."""

    def make():
        if name != "sleepstudy":
            model = posteriordb.load(clone, name)[0]
            return model, model
        model = studies.model(folder, name)
        model.build()
        return model, model.backend.model

    def fit_by_nutpie(model):
        return nuts.draws(nuts.compiled(model))

    model = make()[1]
    trace = fit_by_nutpie(model)
    quiet_pymc().compute_log_likelihood(trace, model=model, progressbar=False)
    times = []
    for seed in range(4):
        problem, model = make()[0], make()[1]
        calls = (
            lambda: fit_by_nutpie(model),  # noqa: B023
            lambda: kinds(problem, seed),  # noqa: B023
            lambda: kinds(trace, seed),  # noqa: B023
        )
        times.append([timed(call)[1] for call in calls])
    return np.median(times[1:], axis=0)


def times(folder, clone):
    header("model", "nutpie, s", "report(model), s", "in fits", "report(trace), s", "in fits")
    for name in ("wells", "radon", "sleepstudy"):
        (fit, *reports), _ = in_new_process(_times, folder, clone, name)
        row(name, f"{fit:.2f}", *(f"{x:.2f}" for each in reports for x in (each, each / fit)))


if __name__ == "__main__":
    part, *arguments = sys.argv[1:]
    if part in ("studies", "times"):
        {"studies": cases, "times": times}[part](*arguments)
    else:
        {"faults": faults, "right": right}[part](*map(int, arguments))
