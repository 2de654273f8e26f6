"""The `Fit` of a posterior, which is how the sandwich and the report's checks see it.

`build` makes it, and hands it the parts that need the model: a hierarchy's `groups`, the
`residuals`, and two ways to `refit`, of which the quick one is `transport`.
"""
