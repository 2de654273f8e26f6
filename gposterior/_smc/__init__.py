"""Persistent sampling: sequential Monte Carlo that keeps the particles of every step.

The method is Karamanis and Seljak's (2024, arXiv 2407.20722). A *rung* is a sample of nₖ particles
from ν exp(-Eₖ)/Zₖ, for some energy Eₖ. Pooled, the rungs are draws from a mixture, so with the
masses 1 / Σ nₖ exp(-Eₖ)/Zₖ they are a weighted sample of the *prior* ν that is dense wherever any
rung is. These are the weights of the multistate Bennett acceptance ratio (MBAR; Shirts and Chodera
2008). Each new Zₖ solves MBAR's equation given the earlier ones, and is checked by bridge sampling
(Meng and Wong 1996) against a proposal whose constant is known.

Read `target` first, which says what the sampler asks of a model. Then read from the top down:

- `schedule` picks the energy of each rung on the way to a goal.
- `sampler` adds one rung, and `persistent` keeps the pool of them all.
- `mixing` makes `moves`, in `turns`, until the particles forget where they began. The moves use
  `proposals`, which are fitted to the particles, or by `guesses` to the log density.
- `evidence` finds the rung's constant.

The rest is for harder cases. `warmup` uses gradients to skip the rungs before a far goal. `modes`
looks for what tempering would miss. `hint` makes use of a trace, and `improper` deals with a flat
prior. The tuning constants that they share are in `settings`.
"""
