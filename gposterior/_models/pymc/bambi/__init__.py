"""A Bambi model in Bambi's terms: the parameters that `fit` reports, and DataFrames for new rows.

The posterior is that of the PyMC model which Bambi builds. That model has its data as constants, so
it cannot take new rows. For those, `restated` builds the same likelihood around `pm.Data`, and it
is used only if it gives Bambi's own log-likelihood on Bambi's own data.

`adapter` is the only folder that reads the objects of Bambi and of formulae. It turns them into the
plain records of `design`, whose `expressions` compute a formula's terms for any rows. `new_groups`
handles groups that the data did not have, and `model` joins all these into a source of losses.
`recipe` makes the model again with a report's remedy. `reading` is the way in.
"""
