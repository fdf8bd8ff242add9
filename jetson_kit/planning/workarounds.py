"""The switches, image and engine that served after the usual ones failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from jetson_kit.catalog.schema import Catalog
from jetson_kit.planning.plan import Job, Switches


@dataclass(frozen=True)
class Workaround:
    engine: str
    image: str | None
    switches: tuple[str, ...]
    reason: str = ""
    """Why the usual start failed."""

    @classmethod
    def of(cls, job: Job, reason: str = "") -> "Workaround":
        return cls(job.engine, job.image.tag if job.image else None, job.switches.names, reason)

    def __str__(self) -> str:
        switches = f" with {', '.join(self.switches)}" if self.switches else ""
        return f"{self.engine}{f' in {self.image}' if self.image else ''}{switches}"

    def applied_to(self, jobs: Iterable[Job], catalog: Catalog) -> Job | None:
        """Of one job on several images. None once its image or a switch has left the catalog."""
        job = next((each for each in jobs if Workaround.of(each).image == self.image), None)
        if job is None or not catalog.switches.keys() >= set(self.switches):
            return None
        switched = with_switches(job, catalog, self.switches)
        why = (
            f"The usual start failed on this machine, and {self} worked. The failure was: "
            f"{self.reason} To try the usual start again, run serve --replan."
        )
        return replace(switched, engine_reason=why) if self.reason else switched


def with_switches(job: Job, catalog: Catalog, names: Sequence[str]) -> Job:
    chosen = [catalog.switches[name] for name in names]
    switches = Switches(
        env={name: value for each in chosen for name, value in each.env.items()},
        flags=tuple(flag for each in chosen for flag in each.flags),
        no_fp8_kv=any(each.no_fp8_kv for each in chosen),
        names=tuple(names),
    )
    return replace(job, switches=switches)
