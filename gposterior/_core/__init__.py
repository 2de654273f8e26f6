"""What every layer may use. Nothing here knows of models, methods or the sampler.

Each rule that the whole library keeps has one home here. Labels are matched in `labelled`, doubts
become warnings in `diagnostics`, and values become files in `encoding` and `archive`. A call leaves
the process as it found it (`process`), and its result does not depend on who did the work
(`threads`, `workers`). `block`, `compiled` and `hierarchy` are the plain data that layers pass on.

Weights are kept as logarithms, since a total loss of a thousand is ordinary and e⁻¹⁰⁰⁰ is 0 in a
float. `weights` sums them after taking out the largest, which cannot overflow and is about as
accurate as the plain sum (Blanchard, Higham and Higham, "Accurately computing the log-sum-exp and
softmax functions", 2021).
"""
