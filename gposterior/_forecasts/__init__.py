"""Combining forecasts: the methods, played on linearised losses.

The combination ŷ = w·x charges expert k the loss ℓ′(ŷ, y)(xₖ - ŷ). An expert with no forecast is
said to be asleep, and is charged the combination's own loss, 0. For a convex ℓ, regret on these
losses bounds the regret against every fixed convex combination (the gradient trick: Kivinen and
Warmuth, 1997).

`playing` takes three steps, each in the order of a `schedule`, which says what is known when:

1. `screening` puts wild forecasts to sleep.
2. An `ensemble` has members that forget at different speeds, and combines them by χ² weights. Its
   rounds are in `kernels`, where χ² members run compiled; any other method plays through `members`.
3. Where a table has times and several series, `pooling` blends that with a weighted median.

There are three ways in. `combine` reads one of the `tables`, and returns a `combination`, which
`scoring` judges. The combiner in `live` plays one row at a time. `command` reads a file.

A combination keeps a `record`, and the files `printing`, `plots`, `reliability` and `saving` do for
it what their names say. `wild_warning` chooses which wild forecasts are worth a warning.
"""
