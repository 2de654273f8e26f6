"""The parts of `gposterior [MODEL.py]`, which `__main__` puts together.

`script` finds the model in a user's file, `engel` is the example that stands in when there is no
file, and `report` prints and writes the results. `gposterior combine` is in `_forecasts.command`.
"""
