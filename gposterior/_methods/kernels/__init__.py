"""Numba loops over plain arrays. They know nothing of labels, models or results.

A round is a few operations on each of many nodes, so its cost is the number of passes over them.
NumPy makes a pass for each operation. A kernel does them all in one, in a loop with no branches or
library calls (see `_core/vectors/simd.py`), which the compiler can put on the vector unit. That is
why the loops choose between values with `a if condition else b`, and why kernels take long lists of
plain arguments: a record is slow to pass from Python.

`ftrl` finds the λ at which the weights ν g(λ - ηL) of Negrea et al. (NeurIPS 2021, arXiv
2110.14804) sum to one. From a guess that the last round gives, one pass of `densities` is
often enough. `potentials` has the weights that are functions of regret. The tests hold both to the
formulas as tests/plain.py writes them. `rounds` plays many rounds in one call, and `scores` sums
what a run reports of each.

`care` finds CARE's rate. `linearised`, `chi2` and `vectors` serve the combiners in `_forecasts`.

The kernels share these names:

    gap, floor      A node's cumulative loss is `gap - floor` above the leader's.
    row, low        One round's loss at each node, and the least of them.
    excess          A loss less `low`.
    mass, log_mass  The prior ν: an array, or one number if all the masses are equal.
    kind            Which regularizer, and so which g.
    level           λ.
    u               The argument of g, λ - η (gap - floor).
"""
