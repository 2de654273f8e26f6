"""Nodes that have not seen the losses, and so serve any data.

`quadrature` makes them from a prior, and `arrays` checks those that a user gives.
"""
