"""PyTensor's scalar operations as steps."""

from collections.abc import Callable
from functools import partial, reduce

from gposterior._models.pymc.compiler.program.steps import Step, StepBuilder
from gposterior._models.pymc.symbolic import Variable, operation_name

DIRECT = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "TrueDiv": "div",
    "Neg": "neg",
    "Minimum": "min",
    "Maximum": "max",
    "AND": "and",
    "OR": "or",
    "LT": "lt",
    "LE": "le",
    "EQ": "eq",
    "NEQ": "neq",
    "Switch": "switch",
    "Abs": "abs",
    "Sqrt": "sqrt",
    "Floor": "floor",
    "Pow": "pow",
    "Exp": "exp",
    "Log": "log",
    "Log1p": "log1p",
    "Log1mexp": "log1mexp",
    "Softplus": "softplus",
    "Sigmoid": "sigmoid",
    "GammaLn": "gammaln",
    "Expm1": "expm1",
    "Tanh": "tanh",
    "Sin": "sin",
    "Cos": "cos",
    "Erf": "erf",
    "Erfc": "erfc",
    "Erfcx": "erfcx",
}
"""Those that are one step, with the name of that step's operation."""
COMPOSED: dict[str, Callable[..., Step]] = {
    "GT": StepBuilder.greater,
    "GE": StepBuilder.greater_or_equal,
    "Sign": StepBuilder.sign,
    "Sqr": StepBuilder.square,
    "Reciprocal": StepBuilder.reciprocal,
    "Clip": StepBuilder.clip,
    "IsNan": StepBuilder.is_nan,
    "IsInf": StepBuilder.is_infinite,
    "Invert": StepBuilder.logical_not,
    "LogAddExp": StepBuilder.log_add_exp,
    "XLogY": StepBuilder.x_log_y,
    "XLog1PY": StepBuilder.x_log1p_y,
}
"""Those that are written in terms of others."""
COPYING = ("Identity", "Second", "Cast")
"""Those that give their last input, unless it is rounded."""

_VARIADIC = ("Add", "Mul", "AND", "OR", "Minimum", "Maximum")
_BITWISE = ("AND", "OR", "Invert")


def is_supported(variable: Variable) -> bool:
    """Whether a program, which has only floats, would give this result. It may be a reduction."""
    name = operation_name(variable, inner=True)
    is_boolean = variable.dtype == "bool"
    if name in _BITWISE:
        return is_boolean
    if name in ("Add", "Sub"):
        return not is_boolean
    return name in DIRECT or name in COMPOSED or name in COPYING


def step_of(builder: StepBuilder, variable: Variable, *arguments: Step) -> Step:
    name = operation_name(variable, inner=True)
    if name == "Cast" and variable.dtype == "bool":
        return builder.apply("neq", *arguments, builder.constant(0))
    if name == "Cast" and "int" in variable.dtype and "float" in variable.owner.inputs[0].dtype:
        return builder.apply("trunc", *arguments)
    if name in COPYING:
        return arguments[-1]
    if name in COMPOSED:
        return COMPOSED[name](builder, *arguments)
    apply = partial(builder.apply, DIRECT[name])
    return reduce(apply, arguments) if name in _VARIADIC else apply(*arguments)
