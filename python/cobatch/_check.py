import os
from collections.abc import Sequence
from dataclasses import dataclass

from . import _core
from ._adapter import Adapter, Function, describe_row, discover_rows
from ._arrays import LONG_NAMES, open_arrays
from ._report import Report

Path = str | os.PathLike[str]


@dataclass
class Options:
    """What core.cpp reads."""

    dtype: str
    shapes: list[str]
    model: str
    arrays: list[tuple[str, str, int, bytes]]
    max_rows: int | None
    sweep: int | None
    threads: int | None
    skip: list[str]
    precision: str | None
    old_record: str
    require_same_bits: bool
    save_call: str
    name: str
    arguments: dict[str, object]

    @property
    def command(self) -> str:
        return self._spell(self.arguments)

    def replay(self, shape: list[int], max_rows: int | None) -> str:
        shapes = None if self.arrays else [tuple(shape)]
        narrowed = {"shapes": shapes, "max_rows": max_rows, "model": None, "against": None, "require_same_bits": None}
        return self._spell(self.arguments | narrowed)

    def _spell(self, arguments: dict[str, object]) -> str:
        words = [f"{key}={value!r}" for key, value in arguments.items() if value]
        return f"cobatch.check_kernel({', '.join([self.name, *words])})"


class _Word(str):
    """Stands in a replay command for a value that cannot be spelled out."""

    __repr__ = str.__str__


def check_kernel(
    function: Function,
    *,
    op: str = "matmul",
    dtype: str = "float32",
    arrays: str = "torch",
    device: str = "cpu",
    shapes: Sequence[int | Sequence[int]] = (),
    model: Path | None = None,
    inputs: Sequence[object] = (),
    max_rows: int | None = None,
    sweep: int | None = None,
    threads: int | None = None,
    skip: Sequence[str] = (),
    precision: str | None = None,
    against: Function | Path | None = None,
    require_same_bits: bool = False,
    save_call: Path | None = None,
) -> Report:
    """Checks that `function` gives each row the same bits in every batch, and that they are accurate.

    The function takes the arrays of its op in the order of cobatch/plugin.h, then the epsilon or scale if the op has
    one. It returns the outputs, or writes them to a parameter named `out`. It may raise NotImplementedError to decline
    a shape.

    `op="rowwise"` takes any function or module whose output rows should depend only on the same rows of its inputs,
    which it may change in place. Each of `inputs` is the shape of one row, or an array of example rows.

    `against` is an older function, or a file from `Report.save`. The rest are the options of `cobatch kernel`.
    """
    if (op == "rowwise") != bool(inputs) or (inputs and (shapes or model)):
        raise ValueError("op='rowwise' takes inputs=[...], and the other ops take shapes or a model")
    short_dtype = {long: short for short, long in LONG_NAMES.items()}.get(dtype, dtype)
    if short_dtype not in ("f32", "bf16", "f16"):
        raise ValueError(f"dtype must be 'float32', 'bfloat16' or 'float16', not {dtype!r}")
    library = open_arrays(arrays, device)
    array_type = library.dtype(short_dtype)

    with library.session():
        rows = discover_rows(function, inputs, array_type, library) if inputs else []
        adapter = Adapter(function, op, library, rows)
        old = Adapter(against, op, library, rows) if callable(against) else None
        old_record = "" if against is None or callable(against) else os.fspath(against)
        options = Options(
            dtype=short_dtype,
            shapes=[str(shape) if isinstance(shape, int) else "x".join(map(str, shape)) for shape in shapes],
            model=os.fspath(model or ""),
            arrays=[describe_row(row, library) for row in rows],
            max_rows=max_rows,
            sweep=sweep,
            threads=threads,
            skip=[skip] if isinstance(skip, str) else list(skip),
            precision=precision,
            old_record=old_record,
            require_same_bits=require_same_bits,
            save_call=os.fspath(save_call or ""),
            name=adapter.name,
            arguments={
                "op": op,
                "dtype": dtype,
                "arrays": arrays,
                "device": device,
                "shapes": shapes,
                "model": os.fspath(model or ""),
                "inputs": [_Word("...") if row.examples else row.shape for row in rows[: len(inputs)]],
                "max_rows": max_rows,
                "sweep": sweep,
                "threads": threads,
                "skip": skip,
                "precision": precision,
                "against": _Word(old.name) if old else old_record,
                "require_same_bits": require_same_bits,
            },
        )
        return Report(*_core.check(adapter, old, options))
