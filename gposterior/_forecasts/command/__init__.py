"""`gposterior combine`: a CSV file of forecasts in, the combined forecast out.

`cells` finds the table in the file, and `numbers` and `dates` read its cells. `columns` tells the
experts from the labels of the rows, with the rules of thumb in `counters` for columns of numbers.
`order` checks the order of time. `run` takes these steps, as `options` direct, and writes the
result. Whatever can be read in two ways is refused, with the line and the option that settles it.
"""
