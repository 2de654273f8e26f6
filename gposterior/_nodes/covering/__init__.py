"""How a `Ladder` puts nodes where the strategies need them.

Nodes *cover* a posterior if its weights on them have a large enough effective sample size (ESS).
Where a method will put its weight is not known beforehand. So it is played on the nodes so far, and
if the ESS falls short, the sampler adds rungs up to a tempered posterior that resembles its
weights. Several replicates do this independently, and their differences give the errors.

In the order in which a call meets them:
    cost        whether an executor gets whole replicates or parts of each evaluation
    plan        what is decided once for all the replicates: gradients, modes and hints
    replicate   the state of one replicate, and its first rungs
    classes     its nodes for one class, with their losses
    jobs        what a `Ladder` asks of each replicate
    tracking    a player that moves onto nodes as they are added
    path        playing the rounds, and choosing those at which to check the ESS
    shortfall   the check: how much ESS each class lacks
    rungs       adding rungs until none is lacking
    joining     the replicates as one `NodeSet`
"""
