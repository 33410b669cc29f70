"""Download and prepare a model's weights, so that it starts quickly and with no network."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure_parser(parser: ArgumentParser) -> None:
    from cutline.cli.arguments import add_settings_arguments
    from cutline.settings import Settings

    parser.add_argument(
        "--all",
        action="store_true",
        help="also load every optional task, such as dense captions and search; without --model,"
        " for the best model too",
    )
    add_settings_arguments(parser, Settings, only=("model", "device", "precision", "cache_dir"))


def run_command(args: Namespace) -> None:
    from cutline.cli.arguments import parse_settings
    from cutline.pipeline.captioner import Captioner
    from cutline.settings import Settings
    from cutline.tasks.registry import ALL_TASKS

    settings = parse_settings(args, Settings)
    if args.all and not (settings.model or settings.extra_models):
        settings = settings.model_copy(update={"extra_models": (Path("best"),)})
    with Captioner(settings=settings) as captioner:
        captioner.warm_up()
        for name, model in captioner.models.items():
            print(f"{name} is ready ({model.runtime.device}, {model.encoder.precision} encoder).")
            for task in ALL_TASKS.values():
                if args.all and task.queue_quota:
                    if is_available := task.is_available(model):
                        captioner.load_task(task.name, name)
                    print(f"  {task.name}: {'ready' if is_available else 'not in this model'}")
