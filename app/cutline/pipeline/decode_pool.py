"""Decodes images in child processes: they share no GIL, and contain a codec's native crash.

They are started with `python -m`, since multiprocessing would import the caller's `__main__` again.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from cutline.errors import CutlineError, DamagedImage, Unavailable
from cutline.images.decode import DecodedImage, DecodeRequest, decode_image, read_image_file

_PIPE_BYTES = 1 << 20  # holds a typical request or reply, so that one write() sends it
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would return an ordinary photo's buffers to the kernel, and fault them in for the next.
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}


class _DecodeProcess:
    def __init__(self) -> None:
        environment = _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # codecs print their own lines about damaged files
            env=os.environ | environment,
            start_new_session=True,  # Ctrl-C is for the parent
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self.is_ready = False
        if sys.platform == "linux":
            import fcntl

            for pipe in (self._requests, self._replies):
                with suppress(OSError):  # over the user's quota
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def send_request(self, request: DecodeRequest) -> DecodedImage | Exception | None:
        """None if the process has died."""
        try:
            self.is_ready = self.is_ready or pickle.load(self._replies)
            _send_message(request, self._requests)
            reply: DecodedImage | Exception = pickle.load(self._replies)
        except OSError, EOFError, pickle.UnpicklingError:
            self.close()
            return None
        return reply

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass


class DecodePool:
    """Has one process for each concurrent caller. Thread-safe."""

    def __init__(self) -> None:
        self._idle = [_DecodeProcess()]  # it starts while the model loads

    def decode_image(self, request: DecodeRequest) -> DecodedImage:
        source: Any = request.source
        if isinstance(source, str | os.PathLike):
            source = Path(source).absolute()
        elif isinstance(source, memoryview):
            source = source.tobytes()
        elif hasattr(source, "read"):
            source = read_image_file(source, request.limits)[1]
        elif not isinstance(source, bytes | bytearray):  # already decoded, or not an image
            return decode_image(request)
        request, reply = replace(request, source=source), None
        with suppress(IndexError):
            reply = (process := self._idle.pop()).send_request(request)
        if reply is None:  # none was idle, or it died, possibly before this request
            reply = (process := _DecodeProcess()).send_request(request)
        if reply is None:
            if not process.is_ready:
                raise Unavailable("A decode process failed to start. Set decode_mode to thread.")
            raise DamagedImage("The file crashed its decoder. It is damaged or too large.")
        self._idle.append(process)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _send_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve_requests() -> None:
    """Runs until the parent closes the pipe or dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals the whole group
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(2, 1)  # so that no library prints into the replies
        _send_message(True, replies)
        while True:
            try:
                _send_message(decode_image(pickle.load(sys.stdin.buffer)), replies)
            except CutlineError as error:
                _send_message(error, replies)


if __name__ == "__main__":
    _serve_requests()
