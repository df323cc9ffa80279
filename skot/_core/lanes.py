"""Four numbers at a time, for Numba kernels.

LLVM vectorises short loops badly, and float sums only under ``fastmath``. Lanes give
vector instructions on any processor, with a fixed order of summation. They support
``+ - * / ^ & << >> < > ==``, ``min`` and ``max``, lane by lane. Numbers of 32 bits come
sixteen at a time, without comparisons.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from skot._core.arrays import Singles

WIDTH, SINGLE_WIDTH = 4, 16


@register_jitable
def padded(n: int) -> int:
    """Round up to a whole number of vectors."""
    return (n + WIDTH - 1) & -WIDTH


def aligned(rows: int, columns: int, dtype: Any = np.float64) -> Any:
    """Allocate a matrix, with room to pad, whose vectors never straddle cache lines."""
    line, lanes = (8, WIDTH) if dtype is np.float64 else (SINGLE_WIDTH, 0)
    width = line * ((columns + lanes) // line + 1)
    buffer = np.empty(rows * width + line, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + rows * width].reshape(rows, width)


def aligned_singles(*shape: int) -> Singles:
    """Allocate zeros whose vectors never straddle cache lines, if the last axis is whole ones."""
    size = math.prod(shape)
    buffer = np.zeros(size + SINGLE_WIDTH, np.float32)
    return buffer[(start := -buffer.ctypes.data % 64 // 4) : start + size].reshape(shape)


class Lanes(types.Type):
    """The Numba type of numbers that are worked on together."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = SINGLE_WIDTH if getattr(dtype, "bitwidth", 0) == 32 else WIDTH
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        mask = lanes.dtype == types.boolean
        element = ir.IntType(1) if mask else manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _emit(result: Any, arguments: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """Describe an intrinsic whose code is ``build(builder, *values)``."""
    return result(*arguments), lambda _, builder, __, values: build(builder, *values)


def _shuffle(builder: Any, x: Any, y: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        x, y, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    )


def _combine(builder: Any, operation: Any, x: Any, y: Any) -> Any:
    is_float = isinstance(x.type.element, ir.DoubleType | ir.FloatType)
    if operation in (min, max):
        order = operator.lt if operation is min else operator.gt
        return builder.select(_combine(builder, order, x, y), x, y)
    if operation in _COMPARISONS:
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return compare(_COMPARISONS[operation], x, y)
    return getattr(builder, ("f" if is_float else "") + _ARITHMETIC[operation])(x, y)


_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.eq: "=="}
_ARITHMETIC = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.xor: "xor",
    operator.and_: "and_",
    operator.lshift: "shl",
    operator.rshift: "ashr",
}


def _register(operation: Any) -> None:
    def result_type(x: Any, y: Any) -> Any:
        if isinstance(x, Lanes) and x == y:
            return Lanes(types.boolean) if operation in _COMPARISONS else x
        return None

    type_callable(operation)(lambda _: result_type)
    lower_builtin(operation, Lanes, Lanes)(
        lambda _, builder, __, values: _combine(builder, operation, *values)
    )


for _operation in (*_ARITHMETIC, *_COMPARISONS, min, max):
    _register(_operation)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
        index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    else:
        index = [context.cast(builder, values[1], index_type, types.intp)]
    if context.enable_boundscheck:
        last = [
            *index[:-1],
            builder.add(index[-1], index[-1].type(Lanes(array_type.dtype).width - 1)),
        ]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the entries of a C-contiguous array that start at ``index``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(
            _address(context, builder, signature, values), vector.as_pointer()
        )
        return builder.load(address, align=8)

    return Lanes(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Write the entries of a C-contiguous array that start at ``index``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=8)

    return types.void(array, index, Lanes(array.dtype)), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an array's entry into the cache."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.intp), build


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """Return the square roots."""
    return _emit(x, (x,), partial(_call, "sqrt"))


def _call(name: str, builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    suffix = f"v{values[0].type.count}{values[0].type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _pack(builder: Any, *numbers: Any) -> Any:
    vector = ir.Constant(ir.VectorType(numbers[0].type, len(numbers)), ir.Undefined)
    for position, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, ir.IntType(32)(position))
    return vector


@intrinsic
def pack(_: Any, w: Any, x: Any, y: Any, z: Any) -> Any:
    """Make lanes from four numbers."""
    dtype = types.unliteral(w)
    return _emit(Lanes(dtype), (dtype,) * WIDTH, _pack)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Put one number in every lane."""
    dtype = types.unliteral(number)
    lanes = Lanes(dtype)
    return _emit(lanes, (dtype,), lambda builder, x: _pack(builder, *[x] * lanes.width))


@intrinsic
def where(_: Any, mask: Any, x: Any, y: Any) -> Any:
    """Take ``x`` in the lanes where ``mask`` holds, and ``y`` elsewhere."""
    return _emit(x, (mask, x, y), lambda builder, *values: builder.select(*values))


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return ``x * y + z``, in one instruction where the processor has it."""
    return _emit(x, (x, y, z), partial(_call, "fmuladd"))


@intrinsic
def is_below(_: Any, x: Any, y: Any) -> Any:
    """Return 1 in the lanes of single precision where ``x < y``, and 0 elsewhere."""

    def build(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(
            builder.fcmp_ordered("<", x, y), ir.VectorType(ir.IntType(32), SINGLE_WIDTH)
        )

    return _emit(Lanes(types.int32), (x, y), build)


def _reduction(operation: Any) -> Any:
    def build(builder: Any, x: Any) -> Any:
        for bit in reversed(range(x.type.count.bit_length() - 1)):
            order = [lane ^ 1 << bit for lane in range(x.type.count)]
            x = _combine(builder, operation, x, _shuffle(builder, x, x, order))
        return builder.extract_element(x, ir.IntType(32)(0))

    def reduce(_: Any, x: Any) -> Any:
        return _emit(x.dtype, (x,), build)

    return intrinsic(reduce)


total = _reduction(operator.add)
smallest = _reduction(min)
largest = _reduction(max)


@intrinsic
def totals(_: Any, w: Any, x: Any, y: Any, z: Any) -> Any:
    """Return ``pack(total(w), total(x), total(y), total(z))`` in fewer instructions."""

    def build(builder: Any, *values: Any) -> Any:
        def fold(x: Any, y: Any, first: list[int], second: list[int]) -> Any:
            return builder.fadd(_shuffle(builder, x, y, first), _shuffle(builder, x, y, second))

        low = fold(values[0], values[1], [0, 4, 2, 6], [1, 5, 3, 7])
        high = fold(values[2], values[3], [0, 4, 2, 6], [1, 5, 3, 7])
        return fold(low, high, [0, 1, 6, 7], [2, 3, 4, 5])

    return _emit(w, (w, x, y, z), build)


@intrinsic
def pair_sums(_: Any, x: Any, y: Any) -> Any:
    """Add each two adjacent lanes of ``x``, and then of ``y``."""

    def build(builder: Any, x: Any, y: Any) -> Any:
        halves = (list(range(start, 2 * x.type.count, 2)) for start in (0, 1))
        return builder.fadd(*(_shuffle(builder, x, y, order) for order in halves))

    return _emit(x, (x, y), build)


def _reinterpret(x: Lanes, dtype: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Lanes(dtype)(x), build


@intrinsic
def as_floats(_: Any, bits: Any) -> Any:
    """Read integer lanes' bits as floats."""
    return _reinterpret(bits, types.float64 if bits.width == WIDTH else types.float32)


@intrinsic
def as_bits(_: Any, numbers: Any) -> Any:
    """Read float lanes' bits as integers."""
    return _reinterpret(numbers, types.int64 if numbers.width == WIDTH else types.int32)


@intrinsic
def store_min(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Lower an array's entries to ``x``, where neither holds a NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        address = builder.bitcast(address, values[2].type.as_pointer())
        # Written with `min`, this compiles to a masked store, which some processors crawl on.
        least = _call("minnum", builder, values[2], builder.load(address, align=8))
        least.fastmath.update(["nnan", "nsz"])
        builder.store(least, address, align=8)

    return types.void(array, index, x), build
