"""The public calls. They compute, and hand records to `_results`.

Each does the same three things: read the problem as a loss model (`_models`), get nodes that cover
the methods (`_nodes.adapt`), and play the methods on them (`_online`). `record` notes what happens
in each round, `build` turns a finished player into a record, and `notes` says what a reader of the
print should know. The calibrations are Grünwald's SafeBayes, and Syring and Martin's by coverage.
"""
