"""Every setting. Each is a `CUTLINE_*` variable, a command-line flag and a keyword argument."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cutline.utils.filesystem import compute_digest

MIB = 1024 * 1024
DEFAULT_PORT = 8000

Precision = Literal["int8", "fp16", "fp32"]


class Settings(BaseSettings):
    """How photos are captioned, with or without a server."""

    model_config = SettingsConfigDict(env_prefix="CUTLINE_", env_ignore_empty=True, frozen=True)

    model: Path | None = Field(
        None,
        description="`default`, `best`, `auto` or a bundle directory; repeatable",
    )
    extra_models: Annotated[tuple[Path, ...], NoDecode] = Field(
        (), description="further models, with commas between, that a request may select by name"
    )
    catalog: Path | None = Field(
        None, description="a file from `cutline catalog`, whose names go into captions and tags"
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="where inference runs")
    precision: Literal["auto"] | Precision = Field(
        "auto", description="encoder precision; auto is int8 on a CPU and fp16 on CUDA"
    )
    threads: int | None = Field(
        None, ge=1, description="cores to use (default: all, within a container's quota)"
    )
    gpu_id: int = Field(0, ge=0, description="which CUDA device")
    gpu_memory_mb: int | None = Field(None, ge=1, description="limit of each session's GPU arena")
    max_batch: int | None = Field(
        None, ge=1, description="photos in one encoder run (default: 8 on a CPU, 32 on CUDA)"
    )
    max_pixels: int = Field(250_000_000, ge=1, description="pixels in one photo")
    max_decode_mb: int = Field(1280, ge=1, description="memory for decoding one photo")
    decode_mode: Literal["auto", "process", "thread"] = Field(
        "auto",
        description="where photos are decoded; auto is process in the server, in directory runs,"
        " on CUDA and with over 4 cores",
    )
    cache_dir: Path = Field(
        default_factory=lambda: user_cache_path("cutline", appauthor=False),
        description="for prepared weights, indexes and features (default: the user's cache)",
    )

    @field_validator("extra_models", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        return [path.strip() for path in value.split(",")] if isinstance(value, str) else value

    def get_decode_fingerprint(self) -> str:
        """Changes with anything that could make a rejected file decodable."""
        return compute_digest(version("cutline"), self.max_pixels, self.max_decode_mb)
