"""Persistent sampling: sequential Monte Carlo that keeps the particles of every step.

The method is Karamanis and Seljak's (2024, arXiv 2407.20722). A *rung* is a sample of nₖ particles
from ν exp(-Eₖ)/Zₖ, for some energy Eₖ. Pooled, the rungs are draws from a mixture, so with the
masses 1 / Σ nₖ exp(-Eₖ)/Zₖ they are a weighted sample of the *prior* ν that is dense wherever any
rung is. These are the weights of the multistate Bennett acceptance ratio (MBAR; Shirts and Chodera
2008). Each new Zₖ solves MBAR's equation given the earlier ones, and is checked by bridge sampling
(Meng and Wong 1996) against a proposal whose constant is known.

`target` says what the sampler asks of a model. `proposals` are fitted to particles, and `moves` use
them. `mixing` makes moves until the particles forget their start, and `warmup` brings a few from
afar. `evidence` finds constants, `persistent` keeps the pool, and `schedule` picks the rungs.

`modes` looks for what tempering would skip. `basins` does so with gradients, by an `ascent` of the
`marginal` density, and `cells` keeps its modes apart. `hint` makes use of a trace, and `improper`
vets a posterior whose prior is flat. The tuning constants that they share are in `settings`.
"""
