"""`report`: whether a model's faults matter, and what to report.

`methods` fits Bayes and the other methods on one set of nodes, and `call` hands a `Fit` to each
function in `checks`. What they say goes into the `record`, which `result` shows as text by
`printing`, and as a web page by `page` and `plots`.
"""
