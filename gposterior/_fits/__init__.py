"""What can be learned from weighted draws and their rows' losses, with no model at hand.

A `Fit` holds those, and where they exist the prior's density, a hierarchy's groups, the residuals
and ways to refit. It is all that this folder, and any check of the report, may see, so everything
here can be tested on plain arrays.

`moves` is the centre: how far each unit moves each mean, to first order and when it is left out. It
walks over the losses by `losses`, and leaves rows out by `reweighting` or by the fit's own refits.
`units` says which rows are independent of each other, from the user's `clusters` and a hierarchy's
groups, whose `effects` are integrated out. `precision` gives each unit's share of what is known.
`influence`, `sandwich` and `fragility` turn the moves into the tables that users see.
"""
