"""`calibrate`: a constant learning rate that is chosen from the data.

A posterior at another rate is only another weighting of the same nodes, so trying a rate is cheap.
`search` holds those nodes, and adds to them where a rate needs it. Each criterion has a file:

- `prequential` takes the rate that predicts best one step ahead (Grünwald's SafeBayes).
- `coverage` takes the largest rate whose intervals cover under the `bootstrap` (Syring and Martin).
- `sandwich` takes the rate at which the posterior is as wide as the sandwich.

`call` checks the arguments and runs one of them. The outcome goes into the `record`, which `result`
shows through `tables`, `printing` and `plots`. `reliability` says when to doubt it, and `saving`
completes one that was read from a file.
"""
