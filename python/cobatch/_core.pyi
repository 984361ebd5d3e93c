from ._adapter import Adapter
from ._check import Options

version: str

def check(adapter: Adapter, old_adapter: Adapter | None, options: Options) -> tuple[str, str, str]:
    """The record as JSON, as text and as Markdown."""

def write_file(path: str, text: str) -> None: ...
