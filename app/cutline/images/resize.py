"""Resizing to a network's input. Scaling and normalization happen inside the network's graph."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field

try:
    import cykooz_resizer
except ImportError:  # it has no wheel for Linux or Windows on arm64
    cykooz_resizer = None

Pixels = NDArray[np.uint8]  # RGB: (height, width, 3), or (batch, height, width, 3)


class ResizeSpec(BaseModel, frozen=True, extra="forbid"):
    size: int = Field(224, ge=16, le=4096, description="Side of the output, in pixels.")
    fit: Literal["squash", "crop", "clamp", "contain", "area"] = Field(
        "squash",
        description="`squash` and `crop` produce a square. `clamp` limits each axis to `size`."
        " `contain` limits the longer axis to `size`, and `area` the pixel count to `size`"
        " squared; both keep the aspect ratio.",
    )

    @property
    def min_side(self) -> int:
        """Pixels per axis to decode. At 1.5x, the bicubic filter hides box filter aliasing."""
        return int(self.size * {"clamp": 0.75, "contain": 1}.get(self.fit, 1.5))


@dataclass(frozen=True)
class LoadedImage:
    image: Image.Image  # upright, opaque and sRGB; downscaled if the original is large
    width: int  # of the upright original
    height: int


def resize_image(loaded: LoadedImage, spec: ResizeSpec) -> Pixels:
    return np.asarray(resample_image(loaded, spec))


def resize_batch(batch: Pixels, spec: ResizeSpec) -> Pixels:
    images = map(Image.fromarray, batch)
    return np.stack([resize_image(LoadedImage(image, *image.size), spec) for image in images])


def resample_image(loaded: LoadedImage, spec: ResizeSpec) -> Image.Image:
    """Apply `spec` with a bicubic filter, keeping the mode of `loaded.image`."""
    image, size, box = loaded.image, (spec.size, spec.size), None
    if spec.fit == "crop":
        side = min(loaded.width, loaded.height)
        x = image.width * (1 - side / loaded.width) / 2
        y = image.height * (1 - side / loaded.height) / 2
        box = (x, y, image.width - x, image.height - y)
    elif spec.fit == "clamp":
        size = min(image.width, spec.size), min(image.height, spec.size)
    elif spec.fit != "squash":
        sides = loaded.width, loaded.height
        length = max(sides) if spec.fit == "contain" else math.sqrt(math.prod(sides))
        # Only a vector image is decoded at more than its nominal size.
        scale = min(max(1, image.width / loaded.width), spec.size / length)
        size = max(1, round(loaded.width * scale)), max(1, round(loaded.height * scale))
    if box or not cykooz_resizer or image.mode not in ("L", "RGB") or image.width <= size[0]:
        return image.resize(size, Image.Resampling.BICUBIC, box)
    return _resize_with_simd(image, size)


def _resize_with_simd(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pillow's bicubic filter, at several times its speed.

    The horizontal pass runs first, as in Pillow, so that the rounding is equal too.
    """
    algorithm = cykooz_resizer.ResizeAlg.convolution(cykooz_resizer.FilterType.catmull_rom)
    resizer, options = cykooz_resizer.Resizer(), cykooz_resizer.ResizeOptions(algorithm)
    for pass_size in ((size[0], image.height), size):
        target = Image.new(image.mode, pass_size, None)
        resizer.resize_pil(image, target, options)
        image = target
    return image
