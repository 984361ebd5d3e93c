"""What differs between NumPy and PyTorch. Neither is imported until it is asked for."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

Array: TypeAlias = Any
ArrayType: TypeAlias = Any

LONG_NAMES = {"f32": "float32", "bf16": "bfloat16", "f16": "float16", "i32": "int32"}


class Arrays:
    """NumPy."""

    module_name = "numpy"
    takes_threads = False
    device_name: str | None = None

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError(f"NumPy has no device '{device}'")
        self.module = importlib.import_module(self.module_name)

    def versions(self) -> str:
        names = [name for name in (self.module_name, "triton") if name in sys.modules]
        return ", ".join(f"{name} {sys.modules[name].__version__}" for name in names)

    def dtype(self, name: str) -> ArrayType:
        if not hasattr(self.module, LONG_NAMES[name]):
            raise ValueError(f"{self.module_name} has no {LONG_NAMES[name]}")
        return getattr(self.module, LONG_NAMES[name])

    def from_host(self, memory: object) -> Array:
        return self.module.from_dlpack(memory)

    def to_device(self, host: Array) -> Array:
        return host

    def to_bytes(self, array: Array) -> bytes:
        return bytes(array.tobytes())

    def copy(self, array: Array) -> Array:
        return array.copy()

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def wait(self) -> None:
        pass

    def set_threads(self, threads: int) -> None:
        pass

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        with self.module.errstate(all="ignore"):  # neighbours hold NaN and infinity on purpose
            yield


class TorchArrays(Arrays):
    module_name = "torch"

    def __init__(self, device: str) -> None:
        super().__init__("cpu")
        self._device = self.module.device(device)
        self.takes_threads = self._device.type == "cpu"
        if self._device.type == "cuda":
            self.device_name = self.module.cuda.get_device_name(self._device)
        elif not self.takes_threads:
            raise ValueError(f"the device must be cpu or cuda, not '{device}'")

    def to_device(self, host: Array) -> Array:
        return host.to(self._device)

    def to_bytes(self, array: Array) -> bytes:
        return bytes(array.detach().cpu().contiguous().view(-1).view(self.module.uint8).tolist())

    def copy(self, array: Array) -> Array:
        return array.to(self._device, copy=True)

    def assign(self, target: Array, source: Array) -> None:
        target.copy_(source)

    def wait(self) -> None:
        if self._device.type == "cuda":
            self.module.cuda.synchronize(self._device)

    def set_threads(self, threads: int) -> None:
        if self.takes_threads and threads != self.module.get_num_threads():
            self.module.set_num_threads(threads)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        threads = self.module.get_num_threads()
        try:
            with self.module.no_grad():
                yield
        finally:
            self.set_threads(threads)


def open_arrays(name: str, device: str) -> Arrays:
    kinds = {"numpy": Arrays, "torch": TorchArrays}
    if name not in kinds:
        raise ValueError(f"arrays must be 'numpy' or 'torch', not '{name}'")
    return kinds[name](device)
