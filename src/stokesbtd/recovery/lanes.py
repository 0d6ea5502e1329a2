"""Sixteen float32 values as one value of a Numba kernel: a 4 x 4 patch, or one row of a 16 x 16 matrix.

Loops this short defeat the automatic vectorizer, so the vector type is declared to LLVM, which maps it to whatever
registers the processor has. `Lanes` support +, -, * and /, with each other and with numbers. Positions count elements
from the start of a C-ordered float32 array and are not checked.

Numba's cache does not notice edits here: clear `__pycache__` after one.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SIDE = 4
LANES = SIDE * SIDE

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_PATCH_ROW = ir.VectorType(ir.FloatType(), SIDE)
_FUSABLE = ("contract",)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("stokesbtd.Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(definition: Callable) -> Callable[..., Any]:
    """Make a function that kernels can call. They leave out the definition's first argument."""
    return intrinsic(definition)


def aligned_zeros(count: int) -> np.ndarray:
    """`count` lanes of scratch space, none of which straddles two cache lines."""
    spare = np.zeros((count + 1) * LANES, np.float32)
    start = -spare.ctypes.data % (4 * LANES) // 4
    return spare[start : start + count * LANES]


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks)))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, row: int = 0) -> Any:
    """The address that the arguments (array, position[, row stride]) name."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    position = builder.add(arguments[1], builder.mul(arguments[2], arguments[2].type(row))) if row else arguments[1]
    return builder.bitcast(builder.gep(data, [position]), kind.as_pointer())


def _read(kind: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, arguments, kind), align=4)


def _define(function: Callable, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (_as_lanes(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True))
        return getattr(builder, instruction)(left, right, flags=_FUSABLE)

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
        first, second = arguments[0], _as_lanes(context, builder, arguments[1], other)
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    return _lanes(lanes, other), generate


@_instruction
def if_less(_: Any, lanes: Any, limit: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes that are below the limit, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [_as_lanes(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True)]
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _lanes(lanes, limit, chosen, other), generate


@_instruction
def root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), arguments)

    return _lanes(lanes), generate


@_instruction
def magnitude(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        negated = builder.fneg(arguments[0])
        return builder.select(builder.fcmp_ordered(">", negated, arguments[0]), negated, arguments[0])

    return _lanes(lanes), generate


@_instruction
def below(_: Any, lanes: Any, limit: Any) -> Any:
    """An integer whose bit i says whether lane i is below the limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered("<", arguments[0], _as_lanes(context, builder, arguments[1], limit))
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
    return types.float32(array, types.intp), partial(_read, ir.FloatType())


@_instruction
def load(_: Any, array: Any, position: Any) -> Any:
    return _lanes(array, types.intp), partial(_read, _VECTOR)


@_instruction
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, _VECTOR), align=4)

    return types.void(array, types.intp, lanes), generate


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
