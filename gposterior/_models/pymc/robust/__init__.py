"""The density power loss of a PyMC model, which gives a row far in the tail almost no say.

`losses` is the source of those losses. `power` has each family's formula, with `power_sums` for the
families of counts. `floor` finds whether the loss is bounded below, as a posterior needs.
"""
