"""Runs `transformers serve` on loopback for as long as standard input stays open.

python -m skyloupe.models.serve MODEL PORT DEVICE ADAPTER SPLITS

The kernel closes the pipe however the parent ends, even by `kill -9`, so no server is orphaned.
"""

import os
import sys
import threading
from multiprocessing import Pipe
from queue import Queue
from typing import Any


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(model: str, port: str, device: str, adapter: str, splits: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    from transformers.cli.serve import Serve
    from transformers.cli.serving.model_manager import EngineClient

    class OneProcess(Serve):  # type: ignore[misc]
        """Runs the model on a thread. A process of its own would import torch a second time,
        which costs 0.8 GB and six seconds."""

        def _load(self, **options: Any) -> tuple[Any, Any]:
            loaded, processor = self.loader.load_model_and_processor(model, **options)
            if adapter:
                from safetensors.numpy import load_file

                from skyloupe.models.adapters import merged

                loaded = merged(loaded, load_file(adapter))
            return loaded, processor

        def run(self) -> None:
            requests, results = Queue[Any](), Queue[Any]()
            loaded, writer = Pipe(duplex=False)
            engine = (
                self._load,
                self.generation_state,
                requests,
                [results],
                writer,
                False,
                self.log_level,
            )
            threading.Thread(target=EngineClient.run_engine, args=engine, daemon=True).start()
            if error := loaded.recv():
                raise error
            super().run(engine_connection=(requests, results, 0))

    OneProcess(
        model,
        host="127.0.0.1",
        port=int(port),
        device=device,
        dtype="float32" if device == "cpu" else "auto",  # most CPUs only emulate bf16
        # Stock settings cut even a small crop into 17 tiles, which takes 17 times as long.
        chat_template_kwargs=f'{{"processor_kwargs": {{"do_image_splitting": {splits}}}}}',
        log_level="warning",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
