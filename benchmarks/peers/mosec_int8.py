"""The same int8 graphs behind mosec, with a single-threaded worker process for each core.

One stage decodes and infers, so that no pixels cross a process boundary. The body is the photo.
"""

import mosec

from benchmarks.peers.direct_model import DirectModel
from cutline.utils.concurrency import get_cpu_count


class CaptionWorker(mosec.Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._model = DirectModel()

    def deserialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: list[bytes]) -> list[dict[str, str]]:
        return [{"caption": caption} for caption in self._model.caption_files(data)]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        CaptionWorker, get_cpu_count(), max_batch_size=8, max_wait_time=1, route="/caption"
    )
    server.run()
