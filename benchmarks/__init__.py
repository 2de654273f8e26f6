"""Measurements whose results stand in docs/. Run one with `python -m benchmarks.NAME`."""
