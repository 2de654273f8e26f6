"""The sampler's tuning constants, each with its reason.

benchmarks/ablation.py switches off each rule that can be, and docs/nodes.md has what that costs.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """A docstring that follows several fields is about them all."""

    # The size of rungs
    budget: int = 4000
    """The effective size of a final posterior, at which means are right to 0.016 sd."""
    replicates: int = 4
    """Independent ladders, whose scatter gives the errors. Fewer could not show a disagreement."""
    rung_sizes: tuple[int, int] = (500, 2000)
    """The least and the most particles in a rung on the way to a final posterior."""
    particles_per_dimension: int = 20
    """Within those sizes, since a proposal that is fitted without gradients needs so many."""
    path_rung_sizes: tuple[int, int] = (250, 800)
    """The same for the rungs of a path."""
    path_particles: int = 3000
    """Over the dimension, within those sizes. A path has many rungs, whose errors average out."""
    long_path: int = 500
    long_path_rung_size: int = 200
    """Past so many rounds, a run's rungs shrink toward this, since each round passes over all."""
    gradient_rung_size: int = 300
    """A metric that is fitted to gradients needs few particles in any dimension."""
    largest_rung: int = 20_000
    """Larger budgets take several rungs, which bounds the memory of a move."""

    # The schedule
    overlap: float = 0.3
    """A rung is added where the pool's effective size has fallen to this share of a rung."""
    path_overlap: float = 0.4
    """The same for a round of a path. It is higher, so that one rung is enough."""
    most_rungs: int = 600
    """On the way to one goal: about 300 times the square root of the dimension, in log units."""
    most_attempts: int = 40
    most_top_ups: int = 8
    """The weights of a method move with the nodes, so a goal may need to be set again."""
    direct_bridge: bool = True
    """A path goes from one nearly normal target to the next with no rungs between."""
    far: float = 0.1
    """With gradients, a goal of which a rung could cover less than this share is reached
    directly."""
    survivors: int = 30
    most_draws: int = 2**18
    """No tempering softens an infinite loss, so draws are added until so many have a finite one."""
    prior_search: int = 20_000
    """A loss that is flat at all the first draws shows no way down, so this many more are seen."""
    minor_class: float = 1e-3
    negligible_class: float = 1e-8
    """Classes with less weight than these get half the budget, and no rungs on a path."""
    kept_terms: int = 12
    """Loss totals that a pool keeps. A path needs a few for each method."""
    prior_depth: float = 100.0
    """So far below the particles' log prior, a loss may overflow or be NaN, and cannot matter."""

    # Mixing
    max_moves: int = 200
    """The most moves on one rung. Those that reach it are reported as not mixed."""
    forgotten: float = 0.25
    """Once the correlation with the start is below this, as many moves again are made."""
    outdone: float = 0.45
    """A move that carries every coordinate less than this share as far as another does, in mean
    squares, takes fewer turns."""
    restart_on_drift: bool = True
    """Particles whose mean drifts were not from the target, so the fit and the count begin
    again."""
    near: float = 0.15
    patience: int = 120
    stragglers: float = 0.003
    """Rungs with `near` of the goal's rate shape its tails. They wait, for up to `patience` moves,
    until all but this share of the particles have taken two independent proposals."""

    # Moves without gradients
    proposals: tuple[str, ...] = (
        "stencil",
        "conditional",
        "centring",
        "curvature",
        "funnel",
        "moments",
        "mixture",
    )
    """They are tried in turn, the cheapest first, until one is good."""
    good_acceptance: float = 0.75
    fair_acceptance: float = 0.4
    poor_acceptance: float = 0.12
    """Above the first no other proposal is tried. Below the second, local moves join in. Below the
    third, a small rung cannot hold its target's tails, and is reported."""
    refits: tuple[int, ...] = (12, 28, 60)
    """The moves between fits, which improve as the particles do."""
    local_acceptance: float = 0.3
    """What the steps of local moves are tuned to."""
    longest_pcn_step: float = 0.55
    """A longer one is an independent draw, and no better at creeping into the tails."""
    stencil_dimensions: tuple[int, int] = (9, 250)
    """Below, particles fit as well as a Newton step does. Above, its d² points cost too much."""
    pool_fit_dimensions: int = 60
    """Above, a Newton step costs more than its rung, so a fit to the pool's densities is first."""
    funnel_dimensions: int = 120
    """Beyond this, a fit to a funnel needs too many particles, or too many evaluations."""
    usable_ess: float = 0.7
    """A proposal stands in for a target if its draws are worth this share of their number."""

    # Moves with gradients
    gradient_dimensions: tuple[int, int] = (12, 30)
    """Hamiltonian moves beat fitted proposals past the first size for a hierarchy or a path, whose
    targets are funnels, and past the second for any model."""
    hamiltonian_acceptance: float = 0.8
    """What the step is tuned to, as in Stan."""
    most_leapfrogs: int = 48
    """A bound on the cost of a trajectory while the metric is still poor."""
    short_steps: float = 0.1
    """This share of trajectories take steps a quarter as long, which can enter a funnel's neck."""
    hamiltonian_cost: int = 3
    """A trajectory counts as so many of `max_moves`."""
    most_rank: int = 100
    """Directions that the metric corrects. Each costs 2d operations a step."""
    centring: bool = True
    """Location-scale hierarchies are reparameterised."""
    warmup_particles: int = 16
    warmup_growth: float = 1.6
    warmup_windows: tuple[int, ...] = (6, 8, 10, 12, 16, 24, 32, 48)
    """A few particles follow a rate that grows by at least this factor a step. At the goal they
    refit the metric after each window of trajectories, until they have settled."""

    # Constants
    usable_variance: float = 0.2
    """Of a bridge's log constant. Beyond it the estimate of that variance is itself unsafe."""
    annealing_step: float = 1.5
    """The sd of the log ratio across one step of an annealed bridge, where overlap is about
    half."""

    # Traces
    hint_efficiency: float = 0.25
    """Draws from a fit to a trace are cheaper than moves if each is worth this much."""

    # Modes
    mode_starts: int = 6
    """From the best prior draws, and as many again from lines that cross another peak."""
    mode_lines: int = 1000
    """Lines from prior draws to the best mode. They find a basin that holds 0.1% of the prior."""
    mode_dimensions: int = 50
    """Beyond this a search without gradients costs more than the ladder."""
    most_modes: int = 8
    """With gradients, so many modes get rungs of their own. More suggest that some were missed."""
    smallest_cell: float = 1e-4
    """A mode with less than this share of a rung's mass gets none of its particles."""
    negligible_mode: float = 12.0
    """In log mass below the largest. Laplace's approximation is seldom further out."""


SETTINGS = Settings()
