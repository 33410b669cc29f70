"""The shipped SigLIP 2 model, and `auto`. The first run downloads 1.5 GB."""

import numpy as np
import pytest

from cutline import Captioner, Settings

SUBJECTS = ["cat", "coffee", "motorcycle"]


@pytest.fixture(scope="module")
def models():
    with Captioner("auto", settings=Settings(extra_models=["default", "best"])) as captioner:
        yield captioner


@pytest.mark.parametrize("subject", SUBJECTS)
def test_caption_and_tags_name_the_subject(models, photos, subject):
    result = models.caption(photos[subject], model="best", tags=True)
    assert result.model.startswith("best")
    assert subject in result.caption
    assert not result.uncertain
    assert subject in [tag.name for tag in result.tags]


def test_subject_outside_coco_is_named(models, photos):
    assert "rocket" in models.caption(photos["rocket"], model="best").caption


def test_heat_map_peaks_on_the_subject(models, photos):
    words = models.caption(photos["motorcycle"], model="best", explain=True).explanation.words
    heat = np.array(next(word.heat for word in words if word.text == "motorcycle"))
    row, column = np.array(np.unravel_index(heat.argmax(), heat.shape)) / heat.shape
    assert 0.2 < row < 0.9
    assert 0.15 < column < 0.9


def test_auto_answers_from_best_only_where_the_default_doubts(models, photos):
    names = set()
    for path in (photos["cat"], photos["cat"].with_name("brick.png")):
        default = models.caption(path, model="default")
        expected = models.caption(path, model="best") if default.uncertain else default
        assert models.caption(path) == expected
        names.add(expected.model)
    assert len(names) == 2
