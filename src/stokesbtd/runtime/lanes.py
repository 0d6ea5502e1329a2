"""Sixteen float32 values as one value of a Numba kernel: a 4 x 4 patch, or one row of a 16 x 16 matrix.

Loops this short defeat the automatic vectorizer, so the vector type is declared to LLVM, which maps it to whatever
registers the processor has. `Lanes` support +, -, * and /, with each other and with numbers. Positions count elements
from the start of a C-ordered array and are not checked. What is loaded from a float64 array keeps
that precision, though `splat`, `total` and the patches know only float32.

Numba's cache does not notice edits here: clear `__pycache__` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SIDE = 4
LANES = SIDE * SIDE

_INDEX = ir.IntType(32)
_PATCH_ROW = ir.VectorType(ir.FloatType(), SIDE)
_FUSABLE = ("contract",)


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"stokesbtd.Lanes({dtype})")


def _vector(kind: _LanesType) -> Any:
    return ir.VectorType(ir.DoubleType() if kind.dtype == types.float64 else ir.FloatType(), LANES)


_lanes = _LanesType(types.float32)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


def _instruction(definition: Callable) -> Callable[..., Any]:
    """Make a function that kernels can call. They leave out the definition's first argument."""
    return intrinsic(definition)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks)))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: _LanesType = _lanes) -> Any:
    if kind == wanted:
        return value
    single = builder.insert_element(_vector(wanted)(None), context.cast(builder, value, kind, wanted.dtype), _INDEX(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _kind_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """All as lanes of the result's type."""
    pairs = zip(arguments, signature.args, strict=True)
    return [_as_lanes(context, builder, value, kind, signature.return_type) for value, kind in pairs]


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, row: int = 0) -> Any:
    """The address that the arguments (array, position[, row stride]) name."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    position = builder.add(arguments[1], builder.mul(arguments[2], arguments[2].type(row))) if row else arguments[1]
    return builder.bitcast(builder.gep(data, [position]), kind.as_pointer())


def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    return builder.load(_pointer(context, builder, signature, arguments, kind), align=4)


def _define(function: Callable, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _kind_among(left, right))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, arguments), flags=_FUSABLE)

    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(generate)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _code)
    _define(getattr(operator, f"i{_name}"), _code)


@_instruction
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _lanes(number), lambda context, builder, _, arguments: _as_lanes(context, builder, arguments[0], number)


@_instruction
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        for half in (8, 4, 2, 1):
            value = builder.fadd(*(_shuffle(builder, value, value, range(i, i + half)) for i in (0, half)))
        return builder.extract_element(value, _INDEX(0))

    return types.float32(lanes), generate


@_instruction
def larger(_: Any, lanes: Any, other: Any) -> Any:
    """The larger of the two in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = _operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    return lanes(lanes, other), generate


@_instruction
def if_less(_: Any, lanes: Any, limit: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes that are below the limit, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _kind_among(lanes, limit)(lanes, limit, chosen, other), generate


@_instruction
def root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_vector(lanes), [_vector(lanes)]), f"llvm.sqrt.v{LANES}f{lanes.dtype.bitwidth}"
        return builder.call(get_or_insert_function(builder.module, kind, name), arguments)

    return lanes(lanes), generate


@_instruction
def magnitude(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        negated = builder.fneg(arguments[0])
        return builder.select(builder.fcmp_ordered(">", negated, arguments[0]), negated, arguments[0])

    return lanes(lanes), generate


@_instruction
def below(_: Any, lanes: Any, limit: Any) -> Any:
    """An integer whose bit i says whether lane i is below the limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered("<", arguments[0], _as_lanes(context, builder, arguments[1], limit, lanes))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(lanes, limit), generate


@_instruction
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


@_instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


@_instruction
def entry(_: Any, array: Any, position: Any) -> Any:
    """One number, without the test for a negative index."""
    return array.dtype(array, types.intp), _read


@_instruction
def load(_: Any, array: Any, position: Any) -> Any:
    return _LanesType(array.dtype)(array, types.intp), _read


@_instruction
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, _vector(lanes)), align=4)

    return types.void(array, types.intp, lanes), generate


@_instruction
def scatter_fours(_: Any, array: Any, position: Any, stride: Any, four: Any) -> Any:
    """Store lane i of a tuple of four as four numbers in a row, from `position + i * stride` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = (builder.extract_value(arguments[3], index) for index in range(SIDE))
        pairs = [_shuffle(builder, *pair, range(2 * LANES)) for pair in ((a, b), (c, d))]
        for lane in range(LANES):
            pointer = _pointer(context, builder, signature, arguments, _PATCH_ROW, lane)
            builder.store(_shuffle(builder, pairs[0], pairs[1], range(lane, SIDE * LANES, LANES)), pointer, align=4)

    return types.void(array, types.intp, types.intp, four), generate


@_instruction
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for memory that will soon be needed. A position beyond the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])  # to read, into the second cache, as data

    return types.void(array, types.intp), generate


@_instruction
def load_patch(_: Any, image: Any, corner: Any, stride: Any) -> Any:
    """The 4 x 4 patch with this top-left corner, in an image whose rows are `stride` long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [
            builder.load(_pointer(context, builder, signature, arguments, _PATCH_ROW, row), align=4)
            for row in range(SIDE)
        ]
        halves = [_shuffle(builder, rows[i], rows[i + 1], range(2 * SIDE)) for i in (0, 2)]
        return _shuffle(builder, halves[0], halves[1], range(LANES))

    return _lanes(image, types.intp, types.intp), generate


@_instruction
def add_patch(_: Any, image: Any, corner: Any, stride: Any, lanes: Any) -> Any:
    """Add to the patch that `load_patch` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for row in range(SIDE):
            pointer = _pointer(context, builder, signature, arguments, _PATCH_ROW, row)
            part = _shuffle(builder, arguments[3], arguments[3], range(row * SIDE, (row + 1) * SIDE))
            builder.store(builder.fadd(builder.load(pointer, align=4), part), pointer, align=4)

    return types.void(image, types.intp, types.intp, lanes), generate
