"""A PyMC model with some of its coefficients pinned at 0, for any choice of them.

The losses of such a model are the full model's, at values that hold zeros. Its prior is the full
model's, less the densities of the pinned coefficients. So whatever was compiled serves them all.

`rules` refuses the coefficients for which that would be wrong. `graph` has the densities to take
away, and a gradient that is told which coefficients are pinned. `prior` cuts both
down to the free coordinates, so that the sampler can treat one choice as a model of its own.
`model` is the way in.
"""
