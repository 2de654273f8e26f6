"""Combining forecasts: the methods, played on linearised losses.

The combination ŷ = w·x charges expert k the loss ℓ′(ŷ, y)(xₖ - ŷ), and an expert with no forecast
the combination's own, 0. For a convex ℓ, regret on these losses bounds the regret against every
fixed convex combination (the gradient trick: Kivinen and Warmuth, 1997).

An `ensemble` has members that forget at different speeds, and combines them by χ² weights. Its
members play χ² in `kernels.combining`, and any other method through `members`. `bound` and
`hindsight` judge what was played.
"""
