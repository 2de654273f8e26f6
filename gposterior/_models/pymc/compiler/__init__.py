"""Evaluating a PyTensor graph, which is written for one parameter value, at many nodes at once.

`program` is the expression compiler. It takes most models, and runs them on the vector unit with
no seconds of compiling. `batched` takes any graph, in NumPy or in a numba loop around what PyTensor
compiles for one point, and `pointwise` does the latter for a gradient. Every route computes once
what `dependence` finds to depend on the data alone.

There are two ways in, and each uses a program if the graph has one. `by_row` gives the losses of
rows, and `gradient` the gradient of a log posterior for the sampler's moves. `on_data` keeps what
they have made for one set of data.
"""
