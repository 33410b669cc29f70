"""Drawn pictures of text."""

from functools import partial

from PIL import Image, ImageDraw, ImageFont


def draw_lines(lines, size=(960, 540), background="white", color="black", font_path=None):
    """Each line is (x, y, font size, text)."""
    image = Image.new("RGB", size, background)
    for x, y, font_size, text in lines:
        load_font = partial(ImageFont.truetype, font_path) if font_path else ImageFont.load_default
        ImageDraw.Draw(image).text((x, y), text, color, load_font(font_size))
    return image
