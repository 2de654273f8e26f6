"""`report`: whether a model's faults matter, and what to report.

`call` fits Bayes and its rivals on one set of nodes, and hands a `Fit` to each function in
`checks`. What they say goes into the `record`, which `result` shows as text by `printing`, and as a
web page by `page` and `plots`.
"""
