"""What a PyMC model may hold, and the refusal of the rest by name."""

from collections.abc import Sequence

from pytensor.graph.traversal import ancestors

from gposterior._models.pymc.symbolic import Model, Op, Variable, operation_classes, operation_name

POINT_MASS = (
    "its prior puts mass on single values, which a density cannot show. Write that with an "
    "indicator, as in pm.Bernoulli('on', 0.5) * pm.Normal('slab'), or with pm.math.clip in a "
    "pm.Deterministic. A fixed value is a plain number."
)
FLAT = ("FlatRV", "HalfFlatRV")
_HAVE_POINT_MASSES = ("DiracDeltaRV", "CensoredRV", "_HurdleRV")


def operations_of(variables: Sequence[Variable], blockers: Sequence[Variable] = ()) -> list[Op]:
    """All that compute the variables, from the blockers on."""
    return [x.owner.op for x in ancestors(variables, blockers) if x.owner and x not in blockers]


def is_random(op: Op) -> bool:
    return "RNGConsumerOp" in operation_classes(op)


def loss_terms(model: Model, names: Sequence[str] | None) -> list[Variable]:
    """The observed variables and Potentials that make up the loss."""
    candidates = {x.name: x for x in (*model.observed_RVs, *model.potentials)}
    if names is None:
        if model.potentials:
            raise ValueError(
                f"The model has the Potentials {[x.name for x in model.potentials]}, which may be "
                "loss or prior. Name the terms of the loss, and leave out those of the prior: "
                f"gpo.Problem.from_pymc(model, loss={list(candidates)})."
            )
        names = list(candidates)
    if not names:
        raise ValueError(
            f"Nothing is observed in this model of {[x.name for x in model.free_RVs]}, so there "
            "is no loss. Give a variable observed=..., or add a pm.Potential and name it in "
            "gpo.Problem.from_pymc(model, loss=[...])."
        )
    terms = []
    for name in names:
        # PyMC renames a variable that has missing values.
        term = candidates.get(name, candidates.get(f"{name}_observed"))
        if term is None:
            raise ValueError(
                f"loss names {name!r}, which is neither an observed variable nor a Potential. "
                f"Choose from {list(candidates)}."
            )
        if term in terms:
            raise ValueError(f"loss names {name!r} twice.")
        terms.append(term)
    return terms


def refuse_unhandled(model: Model) -> None:
    for variable in (*model.basic_RVs, *model.potentials, *model.deterministics):
        if reason := _why_unhandled(model, variable):
            raise ValueError(f"gposterior cannot use {variable.name!r}: {reason}")


def _why_unhandled(model: Model, variable: Variable) -> str | None:
    family = operation_name(variable)
    is_free = variable in model.free_RVs
    roots = [variable, model.rvs_to_values.get(variable, variable)]
    operations = operations_of(roots, blockers=[x for x in model.basic_RVs if x is not variable])
    names = {operation_name(op) for op in operations}

    if "XTensor" in type(variable.type).__name__:
        return "variables of pymc.dims are not handled. Use pm.Normal(..., dims=...) and the like."
    if is_free and variable.dtype.startswith("float") and names.intersection(_HAVE_POINT_MASSES):
        return POINT_MASS
    if names.intersection(FLAT) and not (is_free and family in FLAT):
        return "a Flat distribution inside another is improper. Use a wide proper one."
    if any("Minibatch" in name for name in names):
        return "Minibatch and total_size make the loss random or scaled. Use the full data."
    if "Simulator" in family or "SimulatorRV" in operation_classes(variable):
        return "a Simulator makes the loss random. Write the loss as a pm.Potential."
    if family == "PartialObservedRV" and variable.owner.op.ndim_supp:
        return (
            "missing values inside a multivariate observation are not handled. Drop those rows, "
            "or observe their marginal distribution."
        )
    if variable not in model.basic_RVs and any(map(is_random, operations)):
        return "it draws random numbers of its own. Make them a named variable of the model."
    return None
