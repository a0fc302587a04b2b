"""Runs `transformers serve` on loopback for as long as standard input stays open.

python -m skyloupe.models.serve MODEL PORT DEVICE

The kernel closes the pipe however the parent ends, even by `kill -9`, so no server is orphaned.
"""

import os
import sys
import threading
from contextlib import suppress

import psutil


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(0)


def main(model: str, port: str, device: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    from transformers.cli.serve import Serve

    Serve(
        model,
        host="127.0.0.1",
        port=int(port),
        device=device,
        dtype="float32" if device == "cpu" else "auto",  # most CPUs only emulate bf16
        # Stock settings cut even a small crop into 17 tiles, which takes 17 times as long.
        chat_template_kwargs='{"processor_kwargs": {"do_image_splitting": false}}',
        log_level="warning",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
