"""A PyMC model as a prior and a loss. No other folder imports PyMC or PyTensor.

PyMC builds a model's log density as a symbolic graph, with a term for each variable (Abril-Pla et
al., "PyMC: a modern, and comprehensive probabilistic programming framework in Python", 2023). Its
samplers need only the sum, at one point. Here the terms are kept apart: those of the free variables
are the prior, and each observation's is minus a round's loss. The graphs are then evaluated at many
points at once, with the data as inputs, so that new data need no compiling.

`reading` is the way in, and `vetting` refuses by name what cannot be handled. `model_copy` and
`data_inputs` copy the model with its data as inputs. `prior_graphs` and `loss_graphs` take its
terms apart, `rounds` and `rewrite` cut them down to some rows, and `graph` holds what is compiled.
`draws` runs the prior forward, and `effects` finds its hierarchies. `prior`, `losses` and `model`
are what the rest of the library sees, and `trace` reads a fit that the user already has.
`symbolic` has the names for PyTensor's types.

Each subfolder is one feature. `compiler` evaluates a graph across nodes, `robust` is the density
power loss, `new_rows` applies a model to other data, and `bambi` puts it all in Bambi's terms.
"""
