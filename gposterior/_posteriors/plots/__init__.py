"""Matplotlib figures of results. It is imported when a plot is first asked for."""
