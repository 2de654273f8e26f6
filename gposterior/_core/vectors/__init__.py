"""Compiled arithmetic on long vectors, such as the losses or the weights of all the nodes.

`simd` has the decorators that compile a kernel, and an exp and a log that vectorise. `passes` goes
over rows of losses, `block` holds such rows, and `totals` adds them up.

Weights are kept as logarithms, since a total loss of a thousand is ordinary and e⁻¹⁰⁰⁰ is 0 in a
float. `weights` sums them after taking out the largest, which cannot overflow and is about as
accurate as the plain sum (Blanchard, Higham and Higham, "Accurately computing the log-sum-exp and
softmax functions", 2021).
"""
