"""Evaluating a PyTensor graph, which is written for one parameter value, at many nodes at once.

`batched` can do so for any graph, in NumPy (with the help of `ufuncs`) or in a numba loop.
`gradient` compiles the gradient of a log posterior for the sampler's moves.

Most losses are a linear predictor followed by elementwise functions, and the expression compiler
gives those a faster route, which needs no seconds of compiling for each model:

1. `translation` turns the graph into the `steps` of a small language.
2. `fused` gives the steps registers, and binds them to a data set. It joins each run of plain
   arithmetic into one loop, which `formula` compiles.
3. `program` interprets the result, for one row and a few hundred nodes at a time.

`by_row` is the way in for a loss. It uses a program if the graph has one, and `batched` otherwise.
"""
