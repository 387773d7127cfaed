"""The status of a job, and the estimate of its remaining time."""

import time
from dataclasses import dataclass
from enum import StrEnum

MIN_ELAPSED_FOR_ETA_S = 1.0  # before that, the rate of progress is too noisy


class JobState(StrEnum):
    """The state of a job. The values are stored in the `jobs` table."""

    IDLE = "idle"  # this setup has not been tracked
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def missing_result_reason(self) -> str:
        """The sentence that tells a user why a recording in this state has no result."""
        match self:
            case JobState.FAILED:
                return "Tracking this recording failed."
            case JobState.CANCELLED:
                return "Tracking this recording was cancelled."
            case JobState.IDLE:
                return "This recording has not been tracked yet with its current set-up."
            case _:
                return "This recording is still being tracked."


@dataclass(frozen=True)
class JobStatus:
    """The status of the tracking of a recording's current setup, or of a correction."""

    state: JobState
    progress: float = 0.0  # 0 to 1
    remaining_s: float | None = None  # while running, once the rate of progress is known
    queue_index: int = 0  # while queued, the number of waiting jobs that will start before this one
    error: str | None = None  # when failed, the message for the user; it may contain user input

    @property
    def is_active(self) -> bool:
        """Whether the job is queued or running."""
        return self.state in (JobState.QUEUED, JobState.RUNNING)


class ProgressEstimator:
    """Converts a running job's progress reports into its `status`."""

    def __init__(self) -> None:
        self.status = JobStatus(JobState.RUNNING)
        self._first_sample: tuple[float, float] | None = None  # time in seconds, and progress

    def update(self, done: int, total: int) -> None:
        """Extrapolate linearly from the first report, or from the last one at which the job restarted."""
        now_s, progress = time.monotonic(), done / max(total, 1)
        if self._first_sample is None or progress < self._first_sample[1]:
            self._first_sample = now_s, progress
        elapsed_s, gain = now_s - self._first_sample[0], progress - self._first_sample[1]
        remaining_s = elapsed_s * (1 - progress) / gain if elapsed_s >= MIN_ELAPSED_FOR_ETA_S and gain > 0 else None
        self.status = JobStatus(JobState.RUNNING, progress, remaining_s)
