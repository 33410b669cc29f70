import io
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageOps

from cutline.networks.text_reader import TextReader
from tests.cutline.tasks.ocr.support import draw_lines
from tests.support import get_shared_path

BULLETS = [(90, 280 + 50 * row, 24, "Revenue grew in the northern region") for row in range(3)]


def encode_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


@pytest.mark.parametrize(("background", "color"), [("white", "black"), ("navy", "white")])
def test_caption_quotes_a_wrapped_title(captioner, background, color):
    title = [(70, 60, 56, "Quarterly sales figures"), (70, 128, 56, "by region")]
    image = draw_lines(
        [(70, 15, 16, "Internal draft"), *title, *BULLETS], (960, 540), background, color
    )
    result = captioner.caption(image, explain=True, candidates=3)
    assert result.caption.endswith(' that says "Quarterly sales figures by region".')
    assert not result.uncertain
    assert [candidate.caption for candidate in result.candidates] == [result.caption]
    assert result.explanation.words == []


@pytest.mark.parametrize(
    ("title", "is_readable"),
    [("Doanh số theo khu vực", False), ("Hội nghị quốc tế", False), ("Übersicht für März", True)],
)
def test_title_with_letters_outside_the_alphabet_is_not_quoted(captioner, title, is_readable):
    image = draw_lines([(70, 200, 64, title)], font_path=findfont("DejaVu Sans"))
    result = captioner.caption(image)
    assert result.caption.split('"')[1:2] == [title] * is_readable
    assert result.uncertain != is_readable


def test_long_paragraph_is_cut_to_alt_text_length(captioner):
    text = "Samples were collected every Tuesday morning near the"
    caption = captioner.caption(draw_lines([(40, 40 + 36 * i, 28, text) for i in range(9)])).caption
    assert len(caption) <= 125
    assert f'"{text} Samples' in caption
    assert caption.endswith('…".')


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        ("black", "A blank black image."),
        ("white", "A blank white image."),
        ("teal", "A blank image."),
    ],
)
def test_blank_frame_is_named(captioner, color, expected):
    result = captioner.caption(encode_jpeg(Image.new("RGB", (640, 480), color)))
    assert (result.caption, result.uncertain) == (expected, False)


@pytest.mark.parametrize("gradient", [Image.linear_gradient, Image.radial_gradient])
def test_gradient_is_named(captioner, gradient):
    image = ImageOps.colorize(gradient("L").resize((800, 500)), "navy", "orange")
    assert captioner.caption(encode_jpeg(image)).caption == "A gradient."


@pytest.mark.parametrize("shape", [(100, 100), (480, 640, 3), (1500, 2000, 3)])
def test_noise_is_named(captioner, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert captioner.caption(noise).caption == "Random noise."


def test_photos_do_not_run_ocr(captioner, photos, monkeypatch):
    calls = []
    monkeypatch.setattr(TextReader, "detect_lines", lambda *args: calls.append(args) or [])
    assert len(list(captioner.caption_many(photos))) > 0
    assert calls == []


def test_ocr_failure_leaves_an_uncertain_caption(captioner, monkeypatch):
    monkeypatch.setattr(TextReader, "detect_lines", lambda *args: 1 / 0)
    assert captioner.caption(draw_lines(BULLETS)).uncertain


def test_ordinary_photos_are_never_read(captioner, monkeypatch):
    """One of them, of kites, has a text probability of 0.92."""
    directory = get_shared_path("photos")
    monkeypatch.setattr(TextReader, "detect_lines", detect_lines := Mock())
    assert len(list(captioner.caption_many(directory.glob("*.jpg")))) == 40
    detect_lines.assert_not_called()
