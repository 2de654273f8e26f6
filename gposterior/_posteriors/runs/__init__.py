"""Methods that are played online, round by round: `run` plays one, and `compare` several.

    run, compare          the public calls
    result, comparison    `Run`, and `Comparison`, which maps labels to runs
    record                `RunData` and its `History`; a comparison is a dict of `RunData`
    tables, printing      `history`, the table of a comparison, and what is printed
    plots                 the one figure of both results
    saving                what a file needs beyond the final posterior
    regret                regret against any comparator, with its error and its bound
    reliability           the checks behind the warnings

A call hands its strategies to `build`, which makes the records. That has `history` play all the
methods in one pass over the losses, and note each round. `blocks` prepares each block of rounds
once for all the methods.
"""
