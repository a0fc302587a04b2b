"""The model server that Skyloupe starts when none is configured."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from skyloupe.core.errors import ServerError, one_line
from skyloupe.core.progress import report
from skyloupe.models.encoder import best_device

_START_SECONDS = 1800  # the first start downloads the model
_POLL_SECONDS = 0.1


class LocalServer:
    """Starts on first use, and again if it has died. It ends with this process at the latest."""

    def __init__(self, model: str, device: str, splits: bool = False) -> None:
        """If it `splits` pictures into tiles, it sees them at a higher resolution."""
        self.model, self._device, self._splits = model, device, splits
        self._process: subprocess.Popen[bytes] | None = None
        self._port = 0
        self._lock = threading.RLock()

    def url(self, adapter: Path | None = None) -> str:
        with self._lock:
            if not self._process or self._process.poll() is not None:
                try:
                    self._start(adapter)
                except BaseException:
                    self.close()
                    raise
            return f"http://127.0.0.1:{self._port}/v1"

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.communicate()  # closes its input, which ends it
                self._process = None

    def _start(self, adapter: Path | None) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        arguments = [self.model, str(self._port), best_device(self._device), str(adapter or "")]
        arguments.append(str(self._splits).lower())
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "skyloupe.models.serve", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"HF_HUB_DISABLE_TELEMETRY": "1", **os.environ},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
            deadline = time.monotonic() + _START_SECONDS
            # It listens only once the model is loaded.
            while not self._listening():
                report(f"Starting {self.model}")
                if self._process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    output = log.read().decode(errors="replace")
                    cause = one_line(output.rpartition("Error: ")[2] or "it gave no reason")
                    raise ServerError(f"The local server for {self.model} did not start: {cause}")
                time.sleep(_POLL_SECONDS)

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
