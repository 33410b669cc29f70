import json
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cutline import Captioner, Settings
from cutline.errors import EmptyImage, InvalidOption
from cutline.networks.detector import compute_iou
from cutline.runtime.bundle import Bundle, get_shipped_directory
from cutline.runtime.manifest import DetectorManifest
from cutline.tasks.regions.crops import convert_to_box, crop_region
from cutline.tasks.regions.phrases import get_label_token
from cutline.text.vocabulary import Vocabulary
from cutline_training.data.vocabulary import load_blocked_words
from tests.cutline.images.support import encode_image, make_exif, make_photo
from tests.support import copy_bundle


def get_edges(box):
    return np.array([box.x, box.y, box.x + box.w, box.y + box.h], float)


def is_inside(box, width, height):
    return 0 <= box.x < box.x + box.w <= width and 0 <= box.y < box.y + box.h <= height


@pytest.fixture(scope="module")
def two_objects(photos):
    """A cat on the left and a motorcycle on the right."""
    image = Image.new("RGB", (900, 300))
    for left, subject in ((0, "cat"), (450, "motorcycle")):
        image.paste(Image.open(photos[subject]).resize((450, 300)), (left, 0))
    return image


def test_each_object_gets_its_own_box_and_phrase(captioner, two_objects):
    result = captioner.regions(encode_image(two_objects, "PNG"))
    assert (result.width, result.height) == (900, 300)
    pet, bike = (next(r for r in result.regions if w == r.label) for w in ("cat", "motorcycle"))
    assert pet.box.x + pet.box.w < 500 < bike.box.x + 50
    assert bike.caption in ("a red motorcycle", "a silver motorcycle")  # its paint, its engine
    confidences = [region.confidence for region in result.regions]
    assert confidences == sorted(confidences, reverse=True)
    assert 0.5 < bike.confidence <= 1


def test_boxes_are_in_upright_original_pixels(captioner, photos):
    image = Image.open(photos["motorcycle"])
    rotated = image.resize((image.width * 6, image.height * 6)).transpose(Image.Transpose.ROTATE_90)
    small, large = captioner.regions_many(
        [photos["motorcycle"], encode_image(rotated, "JPEG", exif=make_exif(6))]
    )
    assert (large.width, large.height) == (6 * small.width, 6 * small.height)
    assert (
        compute_iou(6 * get_edges(small.regions[0].box), get_edges(large.regions[0].box)[None])
        > 0.9
    )


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (24, 16), (20_000, 2), (1, 5000)])
def test_boxes_stay_inside_tiny_and_thin_images(captioner, size):
    result = captioner.regions(encode_image(make_photo(size), "PNG"))
    assert (result.width, result.height) == size
    assert all(is_inside(region.box, *size) for region in result.regions)


@given(
    st.tuples(st.integers(1, 200_000), st.integers(1, 200_000)),
    st.lists(st.floats(0, 1), min_size=4, max_size=4),
)
def test_any_detection_gives_a_valid_box_and_crop(size, corners):
    pixels = np.zeros([*(min(side, 40) for side in size), 3], np.uint8)
    assert is_inside(convert_to_box(corners, *size), *size)
    assert crop_region(pixels, corners).size > 0


def test_blank_images_have_no_regions_and_errors_are_isolated(captioner):
    blanks = [Image.new("RGB", (640, 480), color) for color in ("white", "black", "teal")]
    grain = np.random.default_rng(0).normal(20, 5, (240, 320, 3)).clip(0).astype(np.uint8)
    blanks += [Image.linear_gradient("L"), Image.fromarray(grain)]
    empty, *rest = captioner.regions_many([b"", *(encode_image(blank, "JPEG") for blank in blanks)])
    assert isinstance(empty, EmptyImage)
    assert [result.regions for result in rest] == [[]] * len(blanks)


def test_options_apply_to_phrases(captioner, photos):
    def describe_person(**options):
        return captioner.regions(photos["astronaut"], **options).regions[0].caption.split()

    assert {"woman", "man"} & set(describe_person())
    assert "person" in describe_person(gender_neutral=True)
    assert len(describe_person(max_steps=2, beam_size=1)) == 2


@pytest.mark.parametrize("option", [{"candidates": 2}, {"embedding": True}])
def test_caption_only_option_raises(captioner, option):
    with pytest.raises(InvalidOption, match="regions"):
        captioner.regions(b"", **option)


def test_regions_do_not_depend_on_the_served_model(captioner, photos, tmp_path):
    def keep_only_fp32(fields):
        fields["encoder"]["probes"] = {"fp32": fields["encoder"]["probes"]["fp32"]}
        fields["encoder"]["preprocessing"]["fit"] = "crop"

    with Captioner(copy_bundle(tmp_path, keep_only_fp32), settings=Settings(threads=1)) as other:
        result = other.regions(photos["cat"])
    assert astuple(result) == astuple(captioner.regions(photos["cat"]))


def test_phrase_vocabulary_has_every_label_and_no_blocked_word():
    directory = get_shipped_directory("regions/phrases")
    words = set(Vocabulary.load(directory / "vocabulary.json").words)
    detector = Bundle.open(get_shipped_directory("regions/detector"), DetectorManifest)
    labels = set(detector.manifest.labels) - {"N/A"}
    assert set(map(get_label_token, labels)) <= words
    assert not {word.lower() for word in words} & load_blocked_words()
    recipe = json.loads((directory / "manifest.json").read_bytes())["recipe"]
    assert recipe["decoder"]["architecture"] == "merge"  # which needs only the embedding
