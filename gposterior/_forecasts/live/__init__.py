"""Combining forecasts one row at a time.

A `combiner` reads each `row`, and enters it in a `ledger` under its label. Its `history` can be
played again when a value is revised. `checks` looks in the latest rows for reasons to warn, and
`saving` writes the file, unless another job's steps would be lost.
"""
