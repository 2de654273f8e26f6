"""Arithmetic on a block of points at once, with one point in each lane of the vector unit.

A lane never reads another, so a point's result does not depend on the rest of its block.

`vector` writes such arithmetic as LLVM's instructions, and `functions` has the elementary and
special functions in terms of it. Models are compiled with those two. `arrays` lets numba's kernels
use them as well, and `gradient` is how a kernel calls a model's compiled log density.
"""
