"""Opens and verifies a bundle, the directory that passes from training to the service."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

from pydantic import ValidationError

from cutline.errors import BundleError, format_validation_errors
from cutline.runtime.manifest import FORMAT, MANIFEST, BaseManifest, Manifest
from cutline.utils.filesystem import compute_digest, compute_sha256

SHIPPED_MODELS = ("default", "best", "auto")


@dataclass(frozen=True)
class Bundle[M: BaseManifest = Manifest]:
    directory: Path
    manifest: M
    digest: str  # changes with the manifest, and so with any file
    fallback: Bundle | None = None  # for `auto`: captions the images that this bundle doubts

    @overload
    @staticmethod
    def open(location: Path | str | None = None) -> Bundle: ...
    @overload
    @staticmethod
    def open[T: BaseManifest](location: Path | str, manifest_class: type[T]) -> Bundle[T]: ...
    @staticmethod
    def open(
        location: Path | str | None = None, manifest_class: type[BaseManifest] = Manifest
    ) -> Bundle[Any]:
        """`location` is a directory, or else one of SHIPPED_MODELS. Verifies every checksum."""
        directory = Path(location) if location else get_shipped_directory("default")
        if str(directory) in SHIPPED_MODELS and not (directory / MANIFEST).is_file():
            if directory.name == "auto":
                default, best = Bundle.open(), Bundle.open(get_shipped_directory("best"))
                digest = compute_digest(default.digest, best.digest)
                return replace(default, digest=digest, fallback=best)
            directory = get_shipped_directory(directory.name)
        manifest = read_manifest(directory, manifest_class)
        for name in sorted(manifest.get_required_files() | manifest.checksums.keys()):
            if not (directory / name).is_file():
                raise BundleError(f"The model in {directory} is incomplete: {name} is missing.")
            if compute_sha256(directory / name) != manifest.checksums.get(name):
                raise BundleError(
                    f"The model in {directory} is damaged or mixed with another:"
                    f" {name} does not match its checksum."
                )
        return Bundle(directory, manifest, compute_digest(manifest.model_dump_json()))


def get_shipped_directory(name: str = "") -> Path:
    """`name` is a path below the shipped `models` directory, such as "regions/detector"."""
    package = Path(__file__).parents[1]
    in_wheel = package / "models"
    return (in_wheel if in_wheel.is_dir() else package.parents[1] / "models") / name


def read_manifest[M: BaseManifest](directory: Path, manifest_class: type[M]) -> M:
    path = directory / MANIFEST
    if not path.is_file():
        raise BundleError(f"There is no model in {directory}: {MANIFEST} is missing.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise BundleError(
                f"The model in {directory} has format {fields['format']}, newer than this version"
                f" reads ({FORMAT}). Upgrade Cutline."
            )
        return manifest_class.model_validate(fields)
    except ValidationError as error:
        message = format_validation_errors(error.errors())
        raise BundleError(f"{path} is damaged: {message}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is damaged: it is not a Cutline manifest.") from error


def write_manifest(directory: Path, manifest: BaseManifest) -> None:
    """Writes `manifest` in the current format, with the checksums of the files in `directory`."""
    files = [file for file in sorted(directory.iterdir()) if file.is_file()]
    checksums = {file.name: compute_sha256(file) for file in files if file.name != MANIFEST}
    manifest = manifest.model_copy(update={"format": FORMAT, "checksums": checksums})
    (directory / MANIFEST).write_bytes(manifest.model_dump_json(indent=1).encode())
