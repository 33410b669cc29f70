"""`cutline serve`, which appends the CPU seconds of each graph run to a file.

python -m benchmarks.timed_server FILE [FLAG ...]
"""

import sys
import time
from pathlib import Path
from typing import Any

from cutline.cli.main import main as run_cutline
from cutline.runtime.session import Session


def main() -> None:
    run_graph = Session.run
    with Path(sys.argv[1]).open("ab", buffering=0) as file:

        def run_timed(*args: Any, **kwargs: Any) -> Any:
            start = time.thread_time()
            outputs = run_graph(*args, **kwargs)
            file.write(b"%f\n" % (time.thread_time() - start))
            return outputs

        Session.run = run_timed  # type: ignore[method-assign]
        run_cutline(["serve", *sys.argv[2:]])


if __name__ == "__main__":
    main()
