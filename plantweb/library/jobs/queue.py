"""The persistent queue of tracking jobs: its rows, its capacity, and which jobs count as long.

A recording has at most one row in `jobs`, until its result exists. The row stays `queued` while the job runs, so a job
that a restart interrupts is still waiting afterwards.
"""

import sqlite3
from typing import NamedTuple

from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState
from plantweb.library.storage.database import Database
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.serialization import serialize_tracking_request

MAX_JOBS_PER_STUDENT = 5  # waiting or running; a student rarely has more recordings than that
MAX_QUEUED_JOBS = 200  # a class of forty at its limit
LONG_JOB_THRESHOLD_PIXELS = 4e9  # a little over a minute of full HD, which occupies a worker for about half a minute
MIN_FRAME_COST_PIXELS = 1e6  # a smaller frame is hardly quicker to track
SCAN_COST_FACTOR = 10  # the cost of a root scan's pixel, relative to a video's

_QUEUED_JOBS_SQL = """SELECT jobs.id, recording, owner, request, json_extract(setup, '$.kind'),
    json_extract(clip, '$.frames'), json_extract(clip, '$.width') * json_extract(clip, '$.height')
    FROM jobs JOIN recordings ON recordings.id = recording WHERE state = 'queued' AND NOT deleted ORDER BY jobs.id"""


class TrackingJob(NamedTuple):
    """A queued row of the `jobs` table."""

    id: int
    recording_id: str
    owner: str
    request: str  # from `serialize_tracking_request`
    is_long: bool


def is_long_job(kind: str, frame_count: int, pixels_per_frame: int) -> bool:
    """Return whether a recording of this kind and size belongs in the queue for long jobs."""
    cost_pixels = frame_count * max(pixels_per_frame, MIN_FRAME_COST_PIXELS)
    return cost_pixels * (SCAN_COST_FACTOR if kind == "roots" else 1) > LONG_JOB_THRESHOLD_PIXELS


def list_tracking_jobs(database: Database) -> list[TrackingJob]:
    """Return the waiting and running jobs, oldest first."""
    return [
        TrackingJob(id, recording_id, owner, request, is_long_job(*size))
        for id, recording_id, owner, request, *size in database.fetch_rows(_QUEUED_JOBS_SQL)
    ]


def find_job_row(database: Database, recording: Recording) -> sqlite3.Row | None:
    """Return the row of `jobs` for the recording's current setup, if there is one."""
    rows = database.fetch_rows("SELECT * FROM jobs WHERE recording = ?", recording.id)
    return next((row for row in rows if row["request"] == serialize_tracking_request(recording.setup)), None)


def describe_missing_result(database: Database, recording: Recording) -> str:
    """Return `JobState.missing_result_reason` for a recording whose current setup has no result."""
    row = find_job_row(database, recording)
    return (JobState(row["state"]) if row else JobState.IDLE).missing_result_reason


def insert_tracking_job(database: Database, recording_id: str, owner: str, request: str) -> None:
    """Add a queued job. Raises InputError if `owner`, or the whole queue, has reached its limit."""
    owners = [job.owner for job in list_tracking_jobs(database)]
    if owner and owners.count(owner) >= MAX_JOBS_PER_STUDENT:
        raise InputError(
            f"You have {MAX_JOBS_PER_STUDENT} recordings waiting to be tracked, which is the limit. "
            "This one is kept: track it when one of them is done, or cancel one."
        )
    if len(owners) >= MAX_QUEUED_JOBS:
        raise InputError(
            f"{MAX_QUEUED_JOBS} recordings are waiting to be tracked, which is the limit. "
            "This one is kept: track it in a few minutes."
        )
    database.execute("INSERT INTO jobs (recording, request, state) VALUES (?, ?, 'queued')", recording_id, request)
