import numpy as np
import pytest
from PIL import Image

from cutline.images.resize import LoadedImage, ResizeSpec, resize_image


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("subject", ["cat", "coffee", "astronaut"])
def test_pixels_match_those_that_stored_embeddings_came_from(photos, subject, mode):
    image = Image.open(photos[subject]).convert(mode)
    actual = resize_image(LoadedImage(image, *image.size), ResizeSpec())
    expected = np.asarray(image.resize((224, 224), Image.Resampling.BICUBIC))
    differences = np.abs(actual.astype(int) - expected)
    assert differences.mean() < 0.03
    assert differences.max() <= 3
