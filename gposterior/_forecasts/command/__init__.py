"""`gposterior combine`: a file of forecasts in, the combined forecast out.

`files` opens the file, `cells` finds the table in it, and `numbers` and `dates` read its cells.
`roles` finds the columns that are named, and `columns` tells the other experts from the labels of
the rows, with the rules of thumb in `counters`. A file whose times are named goes on to `dated`.
For any other, `order` checks the order of time. `run` takes these steps, as `options` direct, and
writes the result. Whatever can be read in two ways is refused, with the line and the option that
settles it.
"""
