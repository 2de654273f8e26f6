"""The sandwich: how much a posterior mean would vary between data sets, whatever the model says.

`variance` adds up the units' moves, in one way or two, and `series` allows for dependence in time.
`notes` says where the result does not hold, for which `traces` finds the signs of a hierarchy in
bare draws. `table` puts them together.
"""
