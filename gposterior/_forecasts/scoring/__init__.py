"""How good a combination was.

`comparators` makes the forecasts to compare it with, among them the best weights in `hindsight`.
`scores` adds up losses and regrets, with the terms of the `bound`. `gain` compares a forecast with
the median, `intervals` judges quantiles, and `summary` puts all that in a table.
"""
