"""A float in each lane, as a value of the LLVM function that is being written."""

from collections.abc import Callable
from typing import TypeAlias

from llvmlite import ir
from numba.core import cgutils

LANES = 16

FLOAT = ir.DoubleType()
INTEGER = ir.IntType(64)
FLOATS = ir.VectorType(FLOAT, LANES)
_INTEGERS = ir.VectorType(INTEGER, LANES)
_LANE = ir.IntType(32)
_MAY_FUSE = ("contract",)
"""A product and a sum may be rounded once. Otherwise the arithmetic is IEEE's."""

Operand: TypeAlias = "Vector | float"


class Mask:
    """A truth value in each lane."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def __and__(self, other: "Mask") -> "Mask":
        return Mask(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(self.builder, self.builder.or_(self.value, other.value))

    def __invert__(self) -> "Mask":
        everywhere = ir.Constant(self.value.type, [True] * LANES)
        return Mask(self.builder, self.builder.xor(self.value, everywhere))

    def choose(self, if_true: Operand, if_false: Operand) -> "Vector":
        values = (_value(if_true), _value(if_false))
        return Vector(self.builder, self.builder.select(self.value, *values))

    def choose_lazily(self, if_true: Callable[[], "Vector"], if_false: "Vector") -> "Vector":
        """For a rare case that is slow. It is computed only if some lane needs it."""
        builder = self.builder
        result = Accumulator(if_false)
        bits = builder.bitcast(self.value, ir.IntType(LANES))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", bits, bits.type(0))):
            result.set(self.choose(if_true(), if_false))
        return result.get()


class Vector:
    """Each operator writes its instruction. A comparison is false of NaN, as in NumPy."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    @classmethod
    def constant(cls, builder: ir.IRBuilder, number: float) -> "Vector":
        return cls(builder, _value(number))

    @classmethod
    def repeating(cls, builder: ir.IRBuilder, scalar: ir.Value) -> "Vector":
        blank = ir.Constant(FLOATS, ir.Undefined)
        first = builder.insert_element(blank, scalar, _LANE(0))
        from_first = ir.Constant(ir.VectorType(_LANE, LANES), None)
        return cls(builder, builder.shuffle_vector(first, blank, from_first))

    @classmethod
    def load(cls, builder: ir.IRBuilder, floats: ir.Value, row: ir.Value) -> "Vector":
        """From a pointer to a matrix with a column for each lane."""
        return cls(builder, builder.load(_row(builder, floats, row), align=8))

    def store(self, floats: ir.Value, row: ir.Value) -> None:
        self.builder.store(self.value, _row(self.builder, floats, row), align=8)

    def _arithmetic(self, write: Callable[..., ir.Value], x: Operand, y: Operand) -> "Vector":
        return Vector(self.builder, write(_value(x), _value(y), flags=_MAY_FUSE))

    def __add__(self, other: Operand) -> "Vector":
        return self._arithmetic(self.builder.fadd, self, other)

    def __sub__(self, other: Operand) -> "Vector":
        return self._arithmetic(self.builder.fsub, self, other)

    def __rsub__(self, other: float) -> "Vector":
        return self._arithmetic(self.builder.fsub, other, self)

    def __mul__(self, other: Operand) -> "Vector":
        return self._arithmetic(self.builder.fmul, self, other)

    def __truediv__(self, other: Operand) -> "Vector":
        return self._arithmetic(self.builder.fdiv, self, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self._arithmetic(self.builder.fdiv, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self.built_in("fabs")

    def _compared(self, relation: str, other: Operand) -> Mask:
        return Mask(self.builder, self.builder.fcmp_ordered(relation, self.value, _value(other)))

    def __lt__(self, other: Operand) -> Mask:
        return self._compared("<", other)

    def __le__(self, other: Operand) -> Mask:
        return self._compared("<=", other)

    def __gt__(self, other: Operand) -> Mask:
        return self._compared(">", other)

    def equals(self, other: Operand) -> Mask:
        return self._compared("==", other)

    def is_nan(self) -> Mask:
        return ~self.equals(self)

    def built_in(self, name: str) -> "Vector":
        """One of LLVM's own functions."""
        kind = ir.FunctionType(FLOATS, [FLOATS])
        full_name = f"llvm.{name}.v{LANES}f64"
        function = cgutils.get_or_insert_function(self.builder.module, kind, full_name)
        return Vector(self.builder, self.builder.call(function, [self.value]))

    def lane_by_lane(self, function: Callable[..., ir.Value], *others: "Vector") -> "Vector":
        """`function` writes the instructions for one lane's scalars."""
        builder = self.builder
        result = Accumulator(self)
        with cgutils.for_range(builder, _LANE(LANES)) as lane:
            scalars = [builder.extract_element(x.value, lane.index) for x in (self, *others)]
            changed = builder.insert_element(result.get().value, function(*scalars), lane.index)
            result.set(Vector(builder, changed))
        return result.get()

    def with_bits(self, *steps: tuple[str, int]) -> "Vector":
        """Integer instructions on the floats' bits, each a name and a constant operand."""
        bits = self.builder.bitcast(self.value, _INTEGERS)
        for name, operand in steps:
            bits = getattr(self.builder, name)(bits, ir.Constant(_INTEGERS, [operand] * LANES))
        return Vector(self.builder, self.builder.bitcast(bits, FLOATS))


class Accumulator:
    """A vector that a loop or a branch may change."""

    def __init__(self, initial: Vector) -> None:
        self.builder = initial.builder
        self.pointer = cgutils.alloca_once(self.builder, FLOATS)
        self.set(initial)

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self.pointer))

    def set(self, vector: Vector) -> None:
        self.builder.store(vector.value, self.pointer)

    def add(self, vector: Vector) -> None:
        self.set(self.get() + vector)


def _value(operand: Operand) -> ir.Value:
    if isinstance(operand, Vector):
        return operand.value
    return ir.Constant(FLOATS, [float(operand)] * LANES)


def _row(builder: ir.IRBuilder, floats: ir.Value, row: ir.Value) -> ir.Value:
    return builder.gep(builder.bitcast(floats, FLOATS.as_pointer()), [row], inbounds=True)
