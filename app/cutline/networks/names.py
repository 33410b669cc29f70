"""Runs the names network, which scores every concept of the name list from an embedding."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cutline.errors import BundleError
from cutline.runtime.bundle import Bundle, get_shipped_directory, read_manifest
from cutline.runtime.manifest import MANIFEST, BaseManifest
from cutline.runtime.session import Graph, Runtime, Tensor
from cutline.text.names import CONCEPTS_FILE, NameList
from cutline.utils.filesystem import compute_digest

NAMES_DIRECTORY = "names"
NAMES_GRAPH, NAMES_WEIGHTS = "names.onnx", "names.safetensors"
OUTPUT_NAMES = ("name_probability", "tag_confidence", "subject", "novelty", "name")


class NamesManifest(BaseManifest, frozen=True):
    encoder_sha256: str  # of the published image encoder whose embeddings it reads
    concepts_digest: str  # of the concept ids, in the order of the output columns

    def get_required_files(self) -> set[str]:
        return {NAMES_GRAPH, NAMES_WEIGHTS}


@cache
def load_name_list() -> NameList:
    """The shipped name list, which every names network shares."""
    return NameList.load(get_shipped_directory(NAMES_DIRECTORY) / CONCEPTS_FILE)


def compute_concepts_digest() -> str:
    return compute_digest(*load_name_list().indices)


class NamesNetwork:
    """Thread-safe."""

    def __init__(self, directory: Path, runtime: Runtime) -> None:
        manifest = Bundle.open(directory, NamesManifest).manifest
        if manifest.concepts_digest != compute_concepts_digest():
            raise BundleError(f"The names network in {directory} was made for another name list.")
        self.name_list = load_name_list()
        graph = Graph(directory / NAMES_GRAPH, directory / NAMES_WEIGHTS, NAMES_WEIGHTS)
        self._session = runtime.create_session(graph)

    def predict_names(self, embeddings: NDArray[np.float32]) -> dict[str, Tensor]:
        """embeddings (images, d) -> OUTPUT_NAMES, each with the image on axis 0.

        name_probability  (images, concepts) a softmax, in which a kind includes its hyponyms
        tag_confidence    (images, concepts) calibrated; 0 for a concept that is not sayable
        subject           (images,) the index of the most specific concept that is likely enough
        novelty           (images,) the probability that captioned training photos lack the subject
        name              (images, n) the decoder's conditioning on the subject, or zeros
        """
        return self._session.run({"embedding": embeddings})


def find_names_directory(bundle: Bundle) -> Path | None:
    """The bundle's own `names` directory, or else the shipped one for its encoder."""
    if (bundle.directory / NAMES_DIRECTORY / MANIFEST).is_file():
        return bundle.directory / NAMES_DIRECTORY
    published, shipped = bundle.manifest.encoder.published, get_shipped_directory()
    for path in sorted(shipped.glob(f"*/{NAMES_DIRECTORY}/{MANIFEST}")):
        manifest = read_manifest(path.parent, NamesManifest)
        if published and manifest.encoder_sha256 == published.sha256:
            return path.parent
    return None


def get_names_digest(bundle: Bundle) -> str:
    """Changes with the bundle's names network; "" if it has none. Loads no weights."""
    directory = find_names_directory(bundle)
    return _compute_manifest_digest(directory) if directory else ""


def _compute_manifest_digest(directory: Path) -> str:
    return compute_digest((directory / MANIFEST).read_text("utf-8"))


def load_names_network(bundle: Bundle, runtime: Runtime) -> NamesNetwork | None:
    """Bundles of one `runtime` share a network if its files are equal."""
    if (directory := find_names_directory(bundle)) is None:
        return None
    key = (NamesNetwork, _compute_manifest_digest(directory))
    return runtime.get_shared(key, lambda: NamesNetwork(directory, runtime))
