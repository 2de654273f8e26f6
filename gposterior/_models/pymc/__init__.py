"""A PyMC model as a prior and a loss. No other folder imports PyMC or PyTensor.

PyMC builds a model's log density as a symbolic graph, with a term for each variable (Abril-Pla et
al., "PyMC: a modern, and comprehensive probabilistic programming framework in Python", 2023). Its
samplers need only the sum, at one point. Here the terms are kept apart: those of the free variables
are the prior, and each observation's is minus a round's loss. The graphs are then evaluated at many
points at once, with the data as inputs, so that new data need no compiling.

`reading` is the way in, and `vetting` refuses by name what cannot be handled. `graph` copies the
model, `rewrite` cuts it down to some rows, and `batched` and `gradient` compile it. `steps` and
`fused` turn the usual losses into programs that run across nodes. `draws` runs the prior forward,
and `effects` finds its hierarchies. `model` joins these into a `Evaluator`, which `new_rows`
applies to other data and `bambi` puts in Bambi's terms. `trace` reads a fit that the user
already has.
"""
