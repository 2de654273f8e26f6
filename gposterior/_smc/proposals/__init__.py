"""Distributions that are fitted to a rung's particles, and whose constants are known.

They serve three times: as independent proposals, as the coordinates of local and Hamiltonian moves,
and as the far end of a bridge. Most are a transport map onto a standard Student t or normal
(Parno and Marzouk 2018). A fit that fails is None.

Standard coordinates are called `white`. Resampling leaves copies among the particles, so the fits
are also told how many points are `distinct`.

`base` says what a proposal can do. `affine` is Gaussian, `mixture` joins several of those, and
`metric` is fitted to gradients. `centring` and `funnel` straighten a hierarchy, with their kernels
in `centring_map` and `funnel_map`. `conditional` is normal given one scale, and `guide` is the
start where the prior has no draws.
"""
