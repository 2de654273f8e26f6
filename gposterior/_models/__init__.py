"""Tables, functions and PyMC models behind a few small protocols.

Updating a belief takes no likelihood, only a prior ν and a loss ℓ: the posterior is ν exp(-η Σ ℓ),
which is Bayes's when ℓ is minus a log-likelihood and η is 1 (Bissiri, Holmes and Walker, "A general
framework for updating belief distributions", 2016, arXiv 1306.6430).

`protocols` says what a source of losses must have, which is very little, and what more it may
have. The sources are `table`, `function` and `pymc`, and `problem` picks one for whatever a user
passes. The rest of the library holds an `Evaluator`, which cuts a source's losses into blocks and
sends them to workers; `union` joins several. `variables` and `new_data` give what every source can
be asked for, with a default or a clear refusal where the source lacks the protocol.

A `Prior` is a density on unconstrained points, with draws. `scipy_prior`, `scipy_families` and
`bijectors` make one of SciPy's distributions, and `agreement` checks that a prior's draws follow
its density. `rows` reads the data that a user's function is given.
"""
