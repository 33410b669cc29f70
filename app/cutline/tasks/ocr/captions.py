"""Captions for images that the decoder cannot describe: pictures of text, and patterns."""

from dataclasses import dataclass

from cutline.networks.model import Model
from cutline.tasks.base import Deferred, ImageState
from cutline.tasks.embedding import FeaturesTask
from cutline.tasks.ocr import HeadlineTask
from cutline.tasks.ocr.kinds import KindClassifier
from cutline.tasks.ocr.patterns import describe_pattern, is_uniform_sample

_MIN_TEXT_PROBABILITY = 0.96  # at which an image is read although it looks like a photo
_MIN_TEXT_COVERAGE = 0.05  # at which an image counts as mostly text


@dataclass(frozen=True)
class NonPhotoCaption:
    text: str
    confidence: float
    uncertain: bool = False


class NonPhotoCaptioner:
    def __init__(self, model: Model) -> None:
        self._classifier, self._spec = KindClassifier(model.manifest), model.encoder.preprocessing

    def describe_image(
        self, image: ImageState, photo_probability: float
    ) -> NonPhotoCaption | Deferred | None:
        """Return None if the decoder's caption applies, and Deferred if OCR must run first."""
        embedding = image.results[FeaturesTask.name]["embedding"]
        kind = self._classifier.classify_embedding(embedding, image.width / image.height)
        is_photo, pixels = photo_probability >= 0.5, image.pixels[self._spec]
        is_candidate = not is_photo or kind.text_probability >= _MIN_TEXT_PROBABILITY
        if (is_candidate or is_uniform_sample(pixels)) and (text := describe_pattern(pixels)):
            return NonPhotoCaption(text, 1)
        if not is_candidate:
            return None
        if HeadlineTask.name not in image.results:
            return Deferred(HeadlineTask.name)
        headline = image.results[HeadlineTask.name]  # None if OCR failed
        is_graphic = not is_photo and kind.text_probability >= 0.5
        if (
            headline
            and headline.quote
            and (is_graphic or headline.text_coverage >= _MIN_TEXT_COVERAGE)
        ):
            quote = headline.quote.removesuffix(".").replace('"', "'")
            return NonPhotoCaption(f'{kind.subject} that says "{quote}".', headline.confidence)
        if is_graphic and headline and headline.text_coverage >= _MIN_TEXT_COVERAGE / 5:
            text = f"{kind.subject} with text."  # in a script that the recognizer lacks, or blurred
            return NonPhotoCaption(text, kind.text_probability, uncertain=True)
        # A product on a plain background resembles the other kinds, so those need text.
        if is_graphic and kind.subject in ("A chart", "A diagram"):
            return NonPhotoCaption(f"{kind.subject}.", kind.text_probability, uncertain=True)
        return None
