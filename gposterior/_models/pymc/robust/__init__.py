"""The density power loss of a PyMC model, which a few outlying rows cannot dominate.

The log loss of a row grows without bound as its density p(y) goes to 0. The density power loss
depends on p(y)^β instead, and so levels off. `losses` is the source of these losses. They need the
integral of p^(1+β), which `power` gives in closed form for the continuous families and `power_sums`
tabulates for counts. The loss can fall without end as a scale goes to 0, which makes the posterior
improper. `floor` tests for that, by the share of the rows that `exact_fit` can fit exactly.
"""
