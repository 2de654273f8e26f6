"""Applying a PyMC model to rows that it was not fitted to.

New rows are new values for the model's `pm.Data`, which are inputs of its graphs, so they need no
compiling. Nothing about them is guessed. `containers` matches them to the model's own data by name
and label, and `widening` lets a container of integers take fractions where that is sound.
`indices` refuses an index that is out of range, and `separate` a model in which one row's result
depends on other rows. `outcome` and `truncated` draw the observed variable.

`intake` is the way in. It scores or predicts rows through an `application`, which checks them.
"""
