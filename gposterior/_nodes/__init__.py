"""A space of experts as nodes with prior masses, of which every posterior is a reweighting.

Follow the regularized leader has the solution dπ/dν = g(λ - ηL) on any space (Negrea et al.,
NeurIPS 2021, arXiv 2110.14804). On nodes θᵢ with masses νᵢ that is wᵢ = νᵢ g(λ - ηLᵢ), so no method
needs to know whether it has a table's columns, a grid or an adapted sample.

Start at `adapt.prepared`, which every workflow calls. It turns the user's `nodes` argument into a
`losses.NodeLosses`, on which strategies can be played.

What nodes are:
    nodeset         the data: values, masses, and where they came from
    nodes           the public class around them
    saving, probes  their form in a file, and how they know their problem again

How they are made:
    fixed/          without the losses: draws from the prior, grids, and a user's arrays
    union           from several classes, side by side
    ladder          by the sampler, where the strategies put their weight
    covering/       the parts of `ladder`
    targets         a problem as the sampler sees it
    drift           ahead of a learner's posterior, if that keeps moving

What is chosen on them:
    ranges          the range of loss_range="auto"
    sandwich_rate   the rate at which the posterior is as wide as the sandwich

Special cases, each in one file:
    flat            an improper prior
    robust          the density power loss
    tails           an expected loss that is infinite
    undefined       a model that gives NaN
"""
