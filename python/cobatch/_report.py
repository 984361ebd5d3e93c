import json
import os
from typing import Any

from . import _core


class Report:
    """What `check_kernel` found. It is true if the check passed, and prints as the command's output."""

    def __init__(self, record: str, text: str, markdown: str) -> None:
        self._json = record
        self._text = text
        self.markdown = markdown
        self.record: dict[str, Any] = json.loads(record)
        self.passed: bool = self.record["passed"]
        self.verdict: str = self.record["verdict"]
        self.switches: list[int] = self.record["switches"]
        self.accurate: bool | None = self.record["accurate"]
        self.same_bits: bool | None = self.record["same_bits"]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the record, which can be the baseline of a later check."""
        _core.write_file(os.fspath(path), self._json)

    def save_markdown(self, path: str | os.PathLike[str]) -> None:
        _core.write_file(os.fspath(path), self.markdown)
