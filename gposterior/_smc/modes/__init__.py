"""A search for modes that tempering would skip.

A mode that is narrow and far takes over from a wide one all at once, as in a first-order phase
transition. No rung holds both, and every ladder agrees on the wrong answer. An optimiser is not
held back by volume, so it finds such modes, and Laplace's approximation says whether they matter.

`search.find_modes` is the way in. It returns the `Modes` of `base`, from one of two searches:

- `without_gradients` climbs by `bfgs` with finite differences, and puts a proposal at each mode.
- `with_gradients` works in any dimension. It makes an `ascent` of the `marginal` density, in which
  a hierarchy has no false peak, and warms up particles at each mode.

Where no move crosses between the modes, the sampler gives each of them one of the `cells`.
"""
