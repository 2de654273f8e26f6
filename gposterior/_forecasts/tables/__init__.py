"""Reading what `combine` is given, as a `table.ForecastTable`.

`layout` finds the role of each column. A table that names its times is read by `dated`, in any
order, long or wide, with its `outcomes` perhaps in a second table. Any other is read by `plain`,
whose rows must stand in order. `frames` and `times` convert single arguments and columns.
"""
