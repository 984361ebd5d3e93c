"""Turns the calls of the C++ checks into calls of the user's function."""

import inspect
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._arrays import LONG_NAMES, Array, Arrays, ArrayType

Function = Callable[..., Any]

# Name, role, dtype, shape, the memory with its guards, and where the array starts and ends in it.
Tensor = tuple[str, str, str, list[int], object, int, int]

SCALAR_OPS = ("rms_norm", "add_rms_norm", "attention")


class Row(NamedTuple):
    """One row of a row-wise function's input or output."""

    role: str
    dtype: ArrayType
    shape: tuple[int, ...]
    examples: bytes = b""


def as_list(result: object) -> list[Array]:
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if item is not None]


def takes_out(function: Function) -> bool:
    try:
        return "out" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # built-in functions may have no signature
        return False


class Adapter:
    def __init__(self, function: Function, op: str, arrays: Arrays, rows: Sequence[Row]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.op = op
        self.versions = arrays.versions()
        self.device_name = arrays.device_name
        self.takes_threads = arrays.takes_threads
        self._function = function
        self._takes_out = not rows and takes_out(function)
        self._arrays = arrays
        self._rows = rows

    def __call__(self, tensors: list[Tensor], scalar: float, threads: int) -> float:
        arrays = self._arrays
        inputs: list[Array] = []
        outputs: list[Array] = []
        mirrored = []
        for index, (_, role, dtype, shape, memory, start, end) in enumerate(tensors):
            host = arrays.from_host(memory)
            whole = arrays.to_device(host)
            if whole is not host and role != "weights":
                mirrored.append((host, whole))
            if self._rows:
                array = whole[start:end].view(self._rows[index].dtype).reshape(shape[0], *self._rows[index].shape)
            else:
                array = whole[start:end].view(arrays.dtype(dtype)).reshape(shape)
            (outputs if role == "output" else inputs).append(array)
        if self.op in SCALAR_OPS:
            inputs.append(scalar)
        out = {"out": outputs[0] if len(outputs) == 1 else tuple(outputs)} if self._takes_out else {}

        arrays.set_threads(threads)
        arrays.wait()
        began = time.perf_counter()
        result = self._function(*inputs, **out)
        arrays.wait()
        seconds = time.perf_counter() - began

        if not (out and result is None):
            self._deliver(as_list(result), outputs)
        for host, whole in mirrored:
            arrays.assign(host, whole)
        return seconds

    def _deliver(self, results: list[Array], outputs: list[Array]) -> None:
        if len(results) != len(outputs):
            raise TypeError(f"{self.name} returned {len(results)} arrays, and {self.op} has {len(outputs)} outputs")
        for result, output in zip(results, outputs, strict=True):
            # A conversion could round a difference away, but ids may be any integers.
            same_dtype = result.dtype == output.dtype or all("int" in str(a.dtype) for a in (result, output))
            if result.shape != output.shape or not same_dtype:
                raise TypeError(
                    f"{self.name} returned {result.dtype} {tuple(result.shape)}, "
                    f"and {output.dtype} {tuple(output.shape)} was expected"
                )
            self._arrays.assign(output, result)


def discover_rows(function: Function, inputs: Sequence[object], dtype: ArrayType, arrays: Arrays) -> list[Row]:
    """Calls a row-wise function once, to see what it returns."""
    count = 3
    rows = []
    trial = []
    for given in inputs:
        spec: Array = (given,) if isinstance(given, int) else given
        if isinstance(spec, tuple | list):
            rows.append(Row("in place", dtype, tuple(spec)))
            values = arrays.module.linspace(-1, 2, count * math.prod(spec), dtype=dtype)
            trial.append(arrays.copy(values.reshape(count, *spec)))
        elif len(spec) > 0:
            rows.append(Row("in place", spec.dtype, tuple(spec.shape[1:]), arrays.to_bytes(spec)))
            trial.append(arrays.copy(spec[[i % len(spec) for i in range(count)]]))
        else:
            raise ValueError("an input that is given as an array needs at least one row")
    before = [arrays.to_bytes(array) for array in trial]
    results = as_list(function(*trial))
    if not results and before == [arrays.to_bytes(array) for array in trial]:
        raise ValueError("the function returned nothing and changed no input, so there is nothing to check")
    for result in results:
        if tuple(getattr(result, "shape", ()))[:1] != (count,):
            raise ValueError(f"every output must be an array with a row for each input row; {count} rows went in")
        rows.append(Row("output", result.dtype, tuple(result.shape[1:])))
    if any(math.prod(row.shape) == 0 for row in rows):
        raise ValueError("an input or output has empty rows")
    return rows


def describe_row(row: Row, arrays: Arrays) -> tuple[str, str, int, bytes]:
    """As the C++ checks see it. A dtype that they do not know is so many bytes."""
    width = math.prod(row.shape)
    for name, long_name in LONG_NAMES.items():
        if hasattr(arrays.module, long_name) and row.dtype == arrays.dtype(name):
            return row.role, name, width, row.examples
    return row.role, "bytes", width * arrays.module.zeros(1, dtype=row.dtype).itemsize, row.examples
