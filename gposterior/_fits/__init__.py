"""What can be learned from weighted draws and their rows' losses, with no model at hand.

A `Fit` holds those, and where they exist the prior's density, a hierarchy's groups, a robust refit
and other methods' scores. It is all that this folder, and any check of the report, may see, so
everything here can be tested on plain arrays.

`sandwich` is the way in. It asks `units` which rows are independent of each other, `influence` how
far each unit moves the means, and `precision` how much of each quantity the data determine. In a
hierarchy, `effects` integrates out the groups' effects first. `clusters` reads a user's labels.
"""
