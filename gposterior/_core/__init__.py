"""What every layer may use. Nothing here knows of models, methods or the sampler.

Each rule that the whole library keeps has one home here. Arguments are checked in `arguments`,
labels are matched in `labelled`, and doubts become warnings in `diagnostics`. A call leaves the
process as it found it (`process`), shows how far it has come (`progress`), and gives a result that
does not depend on who did the work (`parallel`). Results print through `display` and draw through
`plotting`.

`types`, `loss`, `rows`, `hierarchy` and `lazy` are the plain data that layers pass on. `vectors` is
the compiled arithmetic on losses and weights, and `lanes` that on blocks of points. `units` sums
losses over clusters of rows. `console` has the output that the commands share.
"""
