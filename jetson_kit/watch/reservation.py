"""The row that a rules file asks of the memory plan."""

from dataclasses import replace

from jetson_kit.planning.plan import Job
from jetson_kit.prepare.reservations import Command, for_cameras, reserving
from jetson_kit.watch.settings import WatchSettings


def with_cameras(job: Job, command: Command, settings: WatchSettings) -> Job:
    sources = [camera.source for camera in settings.camera]
    reservation = for_cameras(command, sources, notifies=bool(settings.notify))
    return replace(job, target=reserving(job.target, reservation))
