"""Every reason to doubt a result, and the one place that turns them into warnings.

docs/diagnostics.md has a row for each entry of `CATALOGUE`, and a test holds it to that.
"""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any


class ReliabilityWarning(UserWarning):
    """The numbers cannot be trusted. The message says why, and what to do.

    Examples:
        Turn doubtful results into errors:

        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", gpo.ReliabilityWarning)
        ...     post = gpo.posterior([[0.0, 1.0]])
    """


@dataclass(frozen=True)
class Diagnostic:
    """One reason for doubt, with the figures behind it. Make it with `diagnostic`."""

    code: str
    reason: str
    advice: str
    figures: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.reason} {self.advice}".strip()


_NOT_THE_USERS_MODULES = ("gposterior", "functools", "contextlib")

_USE_ADAPTED = "Leave out nodes= to get adapted ones, or use many more."
_RAISE_BUDGET = "Raise the budget, as in nodes=20_000, or leave out nodes= if you gave your own."
_BOUND_THE_LOSS = "Set loss_range, for instance to 'auto', or use a tighter prior."
_RANGE_OR_RATE = "Set loss_range, or give eta a number."
_FEWER_TERMS = (
    "Reparameterise the model, or keep to 1000 classes and give method='hedge' and eta=1, which "
    "is Bayes's rule with a ladder for each class."
)

# By code: the reason, which is a template for the figures, and the advice
CATALOGUE: dict[str, tuple[str, str]] = {
    "few_nodes": ("The weights are worth {ess:.0f} of {nodes:,} nodes.", _USE_ADAPTED),
    "small_budget": ("The weights are worth only {ess:.0f} of {nodes:,} nodes.", _RAISE_BUDGET),
    "heavy_tail": (
        "The weights have a heavy tail (Pareto k = {k:.2f}), so errors are understated.",
        _USE_ADAPTED,
    ),
    "coarse_grid": (
        "The grid is too coarse: on axis {axis}, {points:.1f} points hold the weight.",
        _USE_ADAPTED,
    ),
    "grid_edge": (
        "{share:.1%} of the weight is on the edge of the grid, on axis {axis}.",
        _USE_ADAPTED,
    ),
    "thin_rounds": (
        "In {rounds:,} rounds the weights rest on few nodes: {ess:.0f} in {round}.",
        "Leave out nodes=, or use Nodes.adapt(..., online=True). If you gave none, raise the "
        "budget, as in nodes=20_000.",
    ),
    "beyond_nodes": (
        "The nodes were adapted as far as a rate of {covered:.3g}, and this posterior is as sharp "
        "as one of {needed:.3g}, so it may lie where they never looked.",
        "Leave out nodes=, or give Nodes.adapt this method and eta.",
    ),
    "other_prior": (
        "The nodes were made for another prior, and it is theirs that was used.",
        "Make new nodes for this problem.",
    ),
    "other_data": (
        "The nodes were adapted to other data or another loss, so they may miss where this "
        "posterior lies, whatever their effective sample size.",
        "Leave out nodes=, or adapt new ones to this problem.",
    ),
    "unmixed": (
        "The ladder's moves did not mix, so the nodes' masses may be biased.",
        "Allow more with nodes=gpo.Nodes.adapt(problem, max_moves=2000), or reparameterise the "
        "model, for instance by tightening vague priors.",
    ),
    "poor_fit": (
        "Some rounds' posteriors have a shape that the ladder could hardly fit, such as a funnel "
        "in many dimensions, so the losses and regret may be too low, by a tenth or more. The "
        "final posterior is not affected.",
        "Raise the budget, as in nodes=20_000, or write it in PyMC, which gives gradients.",
    ),
    "uncertain_masses": (
        "Independent ladders leave the log evidence and KL uncertain by {error:.2g}.",
        _RAISE_BUDGET,
    ),
    "ladders_disagree": (
        "Independent ladders disagree on {name!r}, by {sds:.2g} of its standard deviation; they "
        "may have found different modes.",
        _RAISE_BUDGET,
    ),
    "surprising_rows": (
        "{rows:,} of the rows, from {first}, lie so far in the tail that a few nodes carry their "
        "density, which is then likely too low.",
        "Raise the budget, or look at those rows as outliers.",
    ),
    "prior_underflow": (
        "Part of the prior of {names} lies beyond what a float can hold, so the evidence, KL and "
        "every posterior but Bayes's are for the rest of it.",
        "Use a less extreme prior.",
    ),
    "prior_disagrees": (
        "The draws of {names} do not follow their density. The density was used, as pm.sample "
        "would, and is taken to be proper.",
        "Check that both describe the prior that you mean.",
    ),
    "untested_bambi": (
        "gposterior is tested with Bambi {tested}, and this is {version}. The model's likelihood "
        "was read rightly, but the names and axes of the results may not be those of fit.",
        "Install a tested version, or compare the summary with that of fit.",
    ),
    "no_floor": (
        "The loss has no floor {where}: the rows can be fitted exactly as a scale goes to 0, and "
        "{method} then has no proper posterior. {consequence}",
        "Set loss_range, for instance to 'auto'.",
    ),
    "infinite_regret": (
        "The regret is infinite: in {round} the loss grows faster than the weights fall, as "
        "{name!r} goes into its tail. The log score and the final posterior are unharmed.",
        _BOUND_THE_LOSS,
    ),
    "erratic_regret": (
        "The regret, {regret:.3g} ± {error:.2g}, rests on a few nodes with enormous losses, and "
        "may be infinite.",
        _BOUND_THE_LOSS,
    ),
    "noisy_influence": (
        "The influences on {count} of the quantities, starting with {first!r}, are in good part "
        "Monte Carlo noise. That happens where no row moves a mean by much of its sd.",
        "Raise the budget, as in nodes=20_000, or leave them out with var_names.",
    ),
    "unreached": (
        "The posterior without {units} is too far away to be reached, so its figures are NaN.",
        "Fit the model again without it.",
    ),
    "unreached_trace": (
        "Reweighting cannot reach the posterior without {units}, so its figures are NaN.",
        "Pass the model, as in gpo.posterior(model, nodes=trace), or fit it again without that.",
    ),
    "unconverged": (
        "The chains have not converged: {name!r} has an R-hat of {r_hat:.2f}.",
        "Run them for longer, or reparameterise the model.",
    ),
    "short_chains": (
        "The chains are worth only {ess:.0f} independent draws of {name!r}.",
        "Run them for longer.",
    ),
    "divergences": (
        "{count:,} of the {draws:,} draws came from divergent transitions, so the chains may have "
        "missed part of the posterior.",
        "Raise the sampler's target acceptance rate, or reparameterise the model.",
    ),
    "erratic_rate": (
        "The default rate comes from the variance of the loss under the prior, which rests on a "
        "few nodes and may be infinite.",
        _RANGE_OR_RATE,
    ),
    "stalled_rate": (
        "An infinite or enormous loss drove the learning rate to zero, so the weights are the "
        "prior's on the nodes that are left.",
        _RANGE_OR_RATE,
    ),
    "plateau": (
        "The robust loss has a ceiling, so the prior's tails survive, and here they drive the mean "
        "or sd of {name!r}: {mean:.3g} ± {sd:.3g}, against {core_mean:.3g} ± {core_sd:.3g} without "
        "them.",
        "Use a tighter prior or a lower robustness, or report the median and the interval.",
    ),
    "no_sandwich_rate": (
        "No rate matches the sandwich, since the rows hardly differ, as when there are no events. "
        "η = {eta:.3g} was used, {fallback}.",
        "Check the data, or give eta a number.",
    ),
    "never_robust": (
        "The rows were never enough for the loss of {method} to have a floor with room to spare, "
        "so Bayes played every round in its place.",
        "Raise robustness, set loss_range, or put a lower bound on the scale.",
    ),
    "wide_losses": (
        "{method} is valid for losses in [0, 1], and those of one round differed by {spread:.3g}.",
        "Set loss_range.",
    ),
    "family_cut": (
        "The search stopped at class {label!r}, and the last classes still hold {share:.1%} of the "
        "weight, so later ones may matter.",
        "Raise max_classes, or end the family yourself.",
    ),
    "unmixed_search": (
        "The chains that walk among the classes disagree on {name!r} after {steps:,} steps, so the "
        "inclusions may be further off than their errors say.",
        "Raise the budget, as in nodes=20_000, or leave out terms that stand in for each other.",
    ),
    "poor_approximations": (
        "Classes with {share:.0%} of the weight are far from normal, and too many to sample one by "
        "one, so the probabilities may be further off than their errors say.",
        _FEWER_TERMS,
    ),
    "no_approximation": (
        "{fault}, so the normal approximations that guide the nodes may miss much of the weight.",
        _FEWER_TERMS,
    ),
    "flat_criterion": (
        "The criterion is the same at every rate, so it chooses none.",
        "Choose the rate by another criterion.",
    ),
    "edge_rate": (
        "The criterion levels off without turning: it is still best at the edge, η = {eta:.3g}, "
        "so it prefers {limit}.",
        "Choose the rate by another criterion.",
    ),
    "skipped_rounds": (
        "The expected loss of the first {rounds} rounds rests on a few nodes and may be infinite, "
        "so the criterion leaves those rounds out.",
        "To count them, set loss_range, use a tighter prior, or calibrate by='log_score'.",
    ),
    "thin_rates": (
        "At {rates} of the rates, such as η = {eta:.3g}, some rounds' weights rest on few nodes.",
        "Leave out nodes=, so that they adapt to every rate.",
    ),
    "coverage_unreached": (
        "Coverage is {coverage:.0%} as far as η = {eta:.3g}, and never crosses {prob:.0%}.",
        "Name in var_names the parameters that the data determine, and check that the prior does "
        "not rule out their estimates.",
    ),
    "thin_resamples": (
        "The posteriors of {share:.0%} of the bootstrap samples rest on few nodes.",
        "Leave out nodes=, so that they adapt to every resample.",
    ),
    "outcome_as_expert": (
        "The outcomes, {name!r}, are also one of the experts, which makes the combination look "
        "far better than it can be.",
        "Drop that column from the forecasts.",
    ),
    "counter_as_expert": (
        "The expert {name!r} steps by 1 each row, like a year or a row number.",
        "If it is not a forecast, drop it or make it the index.",
    ),
    "falling_labels": (
        "The rows' labels fall from {first} to {last}, and the rows were played in that order.",
        "If the labels are times, put the earliest first, as with sort_index().",
    ),
    "distant_expert": (
        "The forecasts of {names} are far from the outcomes, and the combination's loss is "
        "{times:,.1f} times what it would be without them.",
        "Check that they are forecasts, in the outcomes' units, and NaN where missing. Or leave "
        "them out.",
    ),
    "wild_forecast": (
        "The forecasts of {names} are wild in {rows}, such as {value:.6g} against {centre:.6g} in "
        "{row}. {fate}",
        "Check them for typing errors and other units, and give NaN for a missing forecast.",
    ),
    "other_units": (
        "The forecasts of {name!r} are about {times:.3g} times the outcomes.",
        "Convert them to the outcomes' units, or leave them out.",
    ),
    "no_first_horizon": (
        "No forecast is for its own {issued!r} or earlier, so the table may lack its first "
        "horizon. Outcomes were taken to be known at the first issue after their date.",
        "Pass the table with all its horizons, or raise delay if the outcomes came later.",
    ),
    "horizon_without_issue": (
        "The table's {name!r} runs up to {longest:g}, and nothing says when its forecasts were "
        "made, so they may have learned from outcomes that came later.",
        "Name the date that is forecast in time, and the date of the forecast in issued. Or give "
        "each horizon a series of its own, with a delay that covers it.",
    ),
    "unmatched_series": (
        "The table of outcomes has none for {count:,} of the series, such as ({example}), so "
        "they are neither learned from nor scored.",
        "Check that the two tables spell the series and the times alike.",
    ),
    "similar_expert": (
        "{name!r} joins as a new expert, while {known!r} has no forecast.",
        "If they are the same, spell the name as before.",
    ),
}


def diagnostic(code: str, **figures: Any) -> Diagnostic:
    reason, advice = CATALOGUE[code]
    return Diagnostic(code=code, reason=reason.format(**figures), advice=advice, figures=figures)


def warn(diagnostics: Iterable[Diagnostic], about: str) -> None:
    """Raise one warning for them all, pointing at the user's own line."""
    text = " ".join(dict.fromkeys(map(str, diagnostics)))
    if not text:
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS_MODULES):
        frame = frame.f_back
        level += 1
    warnings.warn(f"{about}: {text}", ReliabilityWarning, stacklevel=level)
