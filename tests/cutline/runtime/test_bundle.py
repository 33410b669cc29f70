import pytest

from cutline import Captioner
from cutline.errors import BundleError
from cutline.runtime.bundle import Bundle
from tests.support import FORMAT_1, FORMAT_2, copy_bundle


def test_copy_of_shipped_bundle_opens(tmp_path):
    assert Bundle.open(copy_bundle(tmp_path)).manifest == Bundle.open().manifest


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("manifest.json", None, "There is no model"),
        ("manifest.json", b"{", "not a Cutline manifest"),
        ("manifest.json", b"[]", "not a Cutline manifest"),
        ("manifest.json", b"\xff\0\1", "not a Cutline manifest"),
        ("manifest.json", b'{"format": 1}', "damaged: name: Field required"),
        ("manifest.json", b'{"format": 99}', "format 99, newer .* Upgrade"),
        ("decoder.step.onnx", None, "decoder.step.onnx is missing"),
        ("decoder.safetensors", b"cut short", "decoder.safetensors does not match"),
        ("vocabulary.json", b'{"words": ["cat"], "unfinished": []}', "mixed with another"),
    ],
)
def test_invalid_bundle_raises_one_line_error(name, contents, words, tmp_path):
    path = copy_bundle(tmp_path) / name
    path.unlink() if contents is None else path.write_bytes(contents)
    with pytest.raises(BundleError, match=words) as caught:
        Bundle.open(path.parent)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("checksums", "words"), [({}, "does not match"), ({"../outside": "0"}, "damaged: checksums")]
)
def test_checksums_cover_every_file_and_none_outside(checksums, words, tmp_path):
    with pytest.raises(BundleError, match=words):
        Bundle.open(copy_bundle(tmp_path, lambda fields: fields.update(checksums=checksums)))


@pytest.mark.parametrize("directory", [FORMAT_1, FORMAT_2])
def test_released_formats_keep_their_captions_and_space(directory, photos):
    with Captioner(directory) as captioner:
        results = [captioner.caption(photos[subject]) for subject in ("cat", "coffee")]
        assert captioner.get_model().space == "0e44bb715512176b"
        assert captioner.get_model().manifest.encoder.embedding_dim == 1024
    assert [(result.caption, round(result.confidence, 2)) for result in results] == [
        ("A striped cat looking at the camera.", 0.76),
        ("A cup of coffee on a red saucer.", 0.76),
    ]


def test_space_depends_on_own_weights_and_preprocessing():
    manifest = Bundle.open().manifest
    spaces = {manifest.space}
    for weights, fit in [("a", "squash"), ("b", "squash"), ("a", "crop")]:
        spec = manifest.encoder.preprocessing.model_copy(update={"fit": fit})
        encoder = manifest.encoder.model_copy(update={"published": None, "preprocessing": spec})
        update = {"encoder": encoder, "checksums": {"encoder.safetensors": weights}}
        spaces.add(manifest.model_copy(update=update).space)
    assert len(spaces) == 4
