"""Starts and stops llama.cpp's server, on a model with seeded weights."""

import contextlib
import random
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def make_model(config: Path, model: Path) -> Path:
    subprocess.run([sys.executable, ROOT / "bench/make_gguf.py", config, model], check=True)
    return model


def free_port() -> int:
    """The one after it is free too. Both lie below the range that outgoing connections draw from."""
    while True:
        port = random.randrange(20_000, 30_000)
        with socket.socket() as first, socket.socket() as second, contextlib.suppress(OSError):
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port


@contextlib.contextmanager
def llama_server(model: Path, slots: int, threads: int = 1, program: str = "llama-server") -> Iterator[str]:
    """Gives its URL at once, while it is still loading."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -np {slots} -c {512 * slots} -t {threads}".split()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([program, "-m", str(model), *options], stdout=quiet, stderr=quiet) as server:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
