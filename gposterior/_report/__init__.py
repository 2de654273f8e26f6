"""`report`: what is wrong with a model, whether that matters, and what to do.

`methods` fits Bayes and the robust posterior on one set of nodes, and `call` hands a `Fit` to each
function in `checks`. `build` puts what they say into the `record`, with causes before symptoms by
`ordering`. `result` shows it as text by `printing`, and as a web page by `page` and `plots`.
`mending` fits the findings' remedies, and selects among them.
"""
