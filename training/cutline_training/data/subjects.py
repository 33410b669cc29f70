"""Photos labelled with their subject's WordNet id, split by class for tuning and reporting."""

import json
from pathlib import Path

from cutline_training.data.examples import Example


def read_subjects(index_path: Path, *, is_tuning: bool) -> list[Example]:
    """Reads JSON Lines of `path` and `wnid`. Each example's one caption is its `wnid`.

    In sorted order, the classes at even positions are for tuning, and the others for reporting.
    """
    rows = [json.loads(line) for line in index_path.read_text("utf-8").splitlines()]
    synset_ids = set(sorted({row["wnid"] for row in rows})[0 if is_tuning else 1 :: 2])
    rows = [row for row in rows if row["wnid"] in synset_ids]
    return [Example(row["path"], index_path.parent / row["path"], [row["wnid"]]) for row in rows]
