"""Combining forecasts: the methods, played on linearised losses.

The combination ŷ = w·x charges expert k the loss ℓ′(ŷ, y)(xₖ - ŷ). An expert with no forecast is
said to be asleep, and is charged the combination's own loss, 0. For a convex ℓ, regret on these
losses bounds the regret against every fixed convex combination (the gradient trick: Kivinen and
Warmuth, 1997).

An `ensemble` has members that forget at different speeds, and combines them by χ² weights. Its
rounds are in `kernels`, where χ² members run compiled; any other method plays through `members`.

There are three ways in. `combine` plays a whole `table`, and returns a `combination`, which
`scores`, `bound` and `hindsight` judge. A `combiner` plays one row at a time, and keeps a `ledger`
of the forecasts that wait for an outcome. `command` reads a CSV file and calls `combine`.

`series` puts a table's rows into series and into order. Both results keep a `record`, and the files
`printing`, `plots`, `reliability` and `saving` do for it what their names say.
"""
