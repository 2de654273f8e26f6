"""Numba loops over plain arrays. They know nothing of labels, models or results.

A round is a few operations on each of many nodes, so its cost is the number of passes over them.
NumPy makes a pass for each operation. A kernel does them all in one, in a loop with no branches or
library calls (see `_base/simd.py`), which the compiler can put on the vector unit.

`ftrl` finds the λ at which the weights ν g(λ - ηL) of Negrea et al. (NeurIPS 2021, arXiv
2110.14804) sum to one. From a guess that the last round gives, one pass of `densities` is
often enough. `potentials` has the weights that are functions of regret. The tests hold both to the
formulas as tests/plain.py writes them. `rounds` plays many rounds in one call, and `scores` sums
what a run reports of each.

`combining` plays the rounds of forecast combiners, on `linearised` losses and with `chi2` weights.
"""
