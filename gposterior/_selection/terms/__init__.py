"""`nested` and `subsets`: classes that are one model with some of its terms pinned at 0.

The model is compiled once. For Bayes's rule, each class then gets a normal approximation, which
costs a few dozen gradients. Those guide the nodes, and exact importance weights correct them.

What a family is:
    family          the public functions
    reading, space  a model's terms; the classes that they allow, and the prior over those

How `call` selects among them, for one `job`:
    approximation           a class's normal approximation, and draws from it
    kernels                 the compiled fit of that, on top of `density` and `algebra`
    anchoring               a good class, from which all the approximations start
    survey                  the approximate posterior of the classes, from a list or from a walk
    chains, guide           the steps of that walk
    importance              nodes over the union, and their weights
    alone                   one class on a ladder, where a normal will not do
    weighing                the classes' weights, from both of those
    by_importance           those steps put together, as a `record`
    by_ladders              every class on the ladder, for the other methods and for a path
    sensitivity             whether the terms' priors decide
    tasks                   the executor

`result` shows the record through `printing` and `plots`, and `saving` completes one from a file.
"""
