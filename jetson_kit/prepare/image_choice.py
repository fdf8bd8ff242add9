"""The user's --image, the other images of a job, and their digests. No Docker, no network."""

import re

from jetson_kit.catalog.schema import Catalog, Image
from jetson_kit.engines.registry import engine_named
from jetson_kit.errors import UsageError
from jetson_kit.host.digests import recorded_digest
from jetson_kit.host.home import Home
from jetson_kit.planning.compatibility import images_for
from jetson_kit.planning.plan import Choices, Job

_IMAGE_NAME = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)


def users_image(choices: Choices, catalog: Catalog) -> Image | None:
    own = choices.image
    if not own:
        return None
    if choices.engine and not engine_named(choices.engine).takes_image:
        raise UsageError(
            f"{choices.engine} runs as a local process, so it takes no --image.",
            next_step="leave out --image, or pass --engine vllm",
        )
    check_image_name(own)
    listed = (image for image in catalog.images.values() if image.tag == own)
    unlisted = Image.model_construct(engine=choices.engine or "vllm", tag=own, disk_gb=0)
    return next(listed, unlisted)


def check_image_name(name: str) -> None:
    if not _IMAGE_NAME.fullmatch(name):
        raise UsageError(f"{name!r} is not an image's name.", next_step="write it as NAME:TAG")


def other_images(job: Job) -> list[Image]:
    """The others that suit the job, the best first. None after the user's --image."""
    if job.image is None or job.choices.image:
        return []
    suitable = images_for(job.target, job.checkpoint, job.engine, job.task)
    return list({image.tag: image for image in suitable if image.tag != job.image.tag}.values())


def pinned(home: Home, image: Image | None) -> Image | None:
    if image and image.floating and not image.digest:
        return image.model_copy(update={"digest": recorded_digest(home, image.tag)})
    return image
