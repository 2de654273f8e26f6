"""A posterior's figures. They are imported only when one is asked for, as Matplotlib is slow.

`marginals` draws `Posterior.plot`, and the same panels under the plot of a run. `weights` draws
`Posterior.plot_weights`. `colours` gives each method one colour in every figure of the library.
"""
