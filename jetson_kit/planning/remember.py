"""A plan that served, and whether it is still the right one."""

from dataclasses import dataclass, replace

from jetson_kit.diagnose.diagnosis import Figures
from jetson_kit.planning import budget
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.failures import measured
from jetson_kit.planning.plan import Correction, Job, Plan
from jetson_kit.planning.sizes import MIN_IMAGE_PIXELS, TEXT_TOKENS, Sizes
from jetson_kit.units import GIB

_CLEARLY_MORE = GIB // 2


@dataclass(frozen=True)
class Learned:
    sizes: Sizes
    utilization: float | None
    available: int
    """The memory that was available when it started."""
    figures: Figures
    correction: Correction

    def __post_init__(self) -> None:
        """A stored file may have been edited; a wrong one is set aside like a damaged one."""
        sizes = self.sizes
        counts = (sizes.max_images, sizes.max_num_seqs, sizes.max_batch_tokens)
        if (
            min(*counts, sizes.max_video_pixels + 1, self.correction.kv_scale) < 1
            or sizes.max_model_len < TEXT_TOKENS
            or sizes.max_image_pixels < MIN_IMAGE_PIXELS
            or not (self.utilization is None or 0 < self.utilization <= 1)
        ):
            raise ValueError("not a plan that can run")


def learn(plan: Plan, figures: Figures) -> Learned:
    correction = measured(plan, figures, plan.memory.total)
    return Learned(plan.sizes, plan.utilization, plan.memory.available, figures, correction)


def starting_plan(job: Job, memory: Memory, learned: Learned | None) -> Plan:
    """The plan that worked, unless it no longer fits or memory has been freed for a better one."""
    if learned is None:
        return budget.first_plan(job, memory)
    plan = Plan(job, learned.sizes, learned.utilization, memory, learned.correction, proven=True)
    room = budget.room_in(job, memory, learned.sizes)
    fits = memory.available >= learned.available or budget.taken(plan) <= room.utmost
    fits = fits and not (job.choices.reserve and budget.over_by(plan))
    top = budget.top_sizes(job)
    cramped = _what_it_sees(learned.sizes) != _what_it_sees(top)
    if not fits or (cramped and memory.available > learned.available + _CLEARLY_MORE):
        return budget.first_plan(job, memory, learned.correction)
    plan = budget.with_cautions(plan)
    if not cramped:
        return plan
    caution = (
        "The plan that worked here is smaller than the profile allows. "
        "To try a larger one again, run serve --replan."
    )
    return replace(plan, cautions=(caution, *plan.cautions))


def _what_it_sees(sizes: Sizes) -> tuple[int, int, int]:
    return sizes.max_model_len, sizes.max_image_pixels, sizes.max_video_pixels
