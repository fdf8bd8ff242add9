"""vLLM's start-up arithmetic, on figures that the planner does not know. Sizes are in GiB."""

from dataclasses import dataclass

from jetson_kit.diagnose.diagnosis import Diagnosis, Figures
from jetson_kit.planning import budget
from jetson_kit.units import GIB

WEIGHTS = 2.91
KV_PER_TOKEN = 112 / 2**20


def failed(step, **gib):
    figures = Figures(**{name: int(size * GIB) for name, size in gib.items()})
    return Diagnosis("test", "It failed.", "Fix it.", step=step, figures=figures)


@dataclass
class SimulatedEngine:
    total: float
    free: float
    """What it shows."""
    limit: float
    """Any allocation past this fails."""
    overhead: float = 0.75
    compiled: float = 0.8
    vision_kib: float = 140
    prints_figures: bool = True

    def peak(self, sizes):
        tokens = max(sizes.max_image_pixels / 1024, sizes.max_video_pixels / 2048)
        compiled = 0 if sizes.eager else self.compiled
        return WEIGHTS + self.overhead + compiled + tokens * self.vision_kib / 2**20

    def least(self, job):
        """The lowest limit at which any plan starts: the smallest sizes, at their lowest share."""
        sizes = budget.rungs_below(job, budget.top_sizes(job))[-1]
        needed = self.peak(sizes) + sizes.max_model_len * KV_PER_TOKEN
        return budget.share_above(needed * GIB, self.total * GIB) * self.total

    def __call__(self, plan):
        requested, peak = plan.utilization * self.total, self.peak(plan.sizes)
        if requested > self.free:
            return failed("free_check", free=self.free, total=self.total)
        if self.limit < WEIGHTS:
            return failed("load")
        if peak > self.limit:
            return failed("profile", weights=WEIGHTS)
        kv = requested - peak
        figures = {"weights": WEIGHTS, "kv_available": round(kv, 2)} if self.prints_figures else {}
        if kv < plan.sizes.max_model_len * KV_PER_TOKEN:
            return failed("kv_sizing", **figures)
        is_exact = plan.job.estimate(plan.sizes).exact_cache
        allocated = peak + plan.sizes.max_model_len * KV_PER_TOKEN if is_exact else requested
        return failed("kv_alloc", **figures) if allocated > self.limit else None
