"""Command-line flags, generated from the settings and options models."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from cutline.errors import CutlineError, format_validation_errors
from cutline.settings import Settings

if TYPE_CHECKING:
    from cutline.tasks.registry import Options

_OPTION_PREFIX = "option_"  # of an option's attribute in the namespace, apart from other flags


def add_settings_arguments(
    parser: ArgumentParser, settings_class: type[Settings], only: Collection[str] = ()
) -> None:
    fields = {k: v for k, v in settings_class.model_fields.items() if k in only or not only}
    _add_field_arguments(parser, "settings (each is also a CUTLINE_* variable)", fields)


def parse_settings[S: Settings](args: Namespace, settings_class: type[S]) -> S:
    names = settings_class.model_fields
    values = {k: v for k, v in vars(args).items() if k in names and v is not None}
    if isinstance(values.get("model"), list):
        values["model"], *extra_models = values["model"]
        if extra_models:
            values["extra_models"] = extra_models
    try:
        return settings_class(**values)
    except ValidationError as error:
        message = format_validation_errors(error.errors())
        raise CutlineError(f"A setting is wrong. {message}") from error


def add_exclude_argument(parser: ArgumentParser) -> None:
    help_text = "files or directories to skip; repeatable"
    parser.add_argument("--exclude", action="append", default=[], metavar="GLOB", help=help_text)


def add_option_arguments(parser: ArgumentParser, exclude: Collection[str] = ()) -> None:
    from cutline.tasks.registry import Options

    fields = {name: field for name, field in Options.model_fields.items() if name not in exclude}
    _add_field_arguments(parser, "options", fields, _OPTION_PREFIX)


def parse_options(args: Namespace, **overrides: Any) -> Options:
    from cutline.tasks.registry import Options

    values = {name: getattr(args, _OPTION_PREFIX + name, None) for name in Options.model_fields}
    return Options(**{k: v for k, v in values.items() if v is not None} | overrides)


def _add_field_arguments(
    parser: ArgumentParser, title: str, fields: Mapping[str, FieldInfo], prefix: str = ""
) -> None:
    """Values stay strings, and None if absent: pydantic converts them and supplies defaults."""
    group = parser.add_argument_group(title)
    for name, field in fields.items():
        keywords: dict[str, Any] = {"metavar": "X", "action": "store"}
        help_text = (field.description or "").replace("%", "%%")
        if field.annotation is bool:
            keywords = {"action": BooleanOptionalAction if field.default else "store_true"}
        elif name == "model":
            keywords["action"] = "append"
        elif isinstance(field.default, int | float | str) and field.default != "":
            help_text += f" (default: {field.default})"
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, dest=prefix + name, default=None, help=help_text, **keywords)
