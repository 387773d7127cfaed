"""The `track_batch` function."""

from collections.abc import Callable, Iterable
from pathlib import Path

from plantweb.api.arguments import (
    DurationArgument,
    ScaleArgument,
    parse_calibration_arguments,
    parse_duration_argument,
    parse_scale_argument,
    validate_kind,
    validate_view,
)
from plantweb.errors import InputError
from plantweb.files.paths import PathArgument
from plantweb.limits import get_limits
from plantweb.model.analysis import RecordingKind
from plantweb.model.experiments import Experiment
from plantweb.model.recording import Setup
from plantweb.model.timeline import parse_assumptions
from plantweb.model.tracks import CameraView, ProgressCallback
lazy from plantweb.batch.discovery import find_batch_entries
lazy from plantweb.batch.entries import BatchEntry
lazy from plantweb.batch.manifest import read_manifest
lazy from plantweb.batch.runner import BatchResult, run_batch


def track_batch(
    recordings: PathArgument,
    *,
    out: PathArgument,
    kind: RecordingKind | None = None,
    mm_per_px: ScaleArgument | None = None,
    interval: DurationArgument | None = None,
    duration: DurationArgument | None = None,
    assume: str | Iterable[str] = (),
    genotype: str = "",
    treatment: str = "",
    experiment: Experiment | None = None,
    view: CameraView = "side",
    stabilise: bool = True,
    method: str = "default",
    polarity: str = "auto",
    plant_type: str = "auto",
    weights: PathArgument | None = None,
    reference: PathArgument | None = None,
    upgrade: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    patience: DurationArgument = "15min",
    progress: ProgressCallback | None = None,
    log: Callable[[str], None] | None = None,
) -> BatchResult:
    """Track and measure every recording in a directory, or in a CSV or XLSX manifest, that is not done yet.

    `out` becomes a library that the app opens, with summary.csv and recordings.csv. The settings from `kind` to
    `reference` hold wherever a manifest leaves a cell empty. `workers` is the number of processes on this computer,
    and `scheduler` the address of a Dask cluster to use instead. A recording fails if it shows no progress for
    `patience`. `progress` counts recordings, and `log` is given the lines that `plantweb batch` prints.
    Results of an earlier tracker version are kept, unless `upgrade` is set.
    A bad recording is a row of the result's `failures`; only what stops the whole batch raises `InputError`.
    """
    get_limits()  # report an invalid limit once, instead of in every worker
    validate_kind(kind)
    if workers is not None and (scheduler or not isinstance(workers, int) or workers < 1):
        raise InputError(f"Give either a whole number of workers, 1 or more, or a scheduler, not workers={workers!r}.")
    if not (isinstance(genotype, str) and isinstance(treatment, str)):
        raise InputError("Give the genotype and the treatment as one text each; a manifest can label every plant.")
    if not (stall_timeout_s := parse_duration_argument(patience)) or stall_timeout_s < 0:
        raise InputError(f"The patience must be a time of more than zero, not {patience!r}.")
    given_mm_per_px, is_scale_automatic = parse_scale_argument(mm_per_px)
    setup = Setup(
        kind=kind or "shoots",
        calibration=parse_calibration_arguments(given_mm_per_px, interval, duration),
        experiment=experiment,
        genotype=genotype,
        treatment=treatment,
        view=validate_view(view),
        is_stabilized=bool(stabilise),
        method=method,
        polarity=polarity,
        plant_type=plant_type,
    )
    reference_path, weights_path = (None if path is None else Path(path).resolve() for path in (reference, weights))
    default_entry = BatchEntry(
        "",
        source := Path(recordings).resolve(),
        setup,
        reference=reference_path,
        weights=weights_path,
        assumptions=parse_assumptions(assume),
        is_scale_automatic=is_scale_automatic,
    )
    if source.is_dir():
        if kind is None:
            raise InputError("Say with --kind whether these recordings show shoots or roots.")
        entries, remarks = find_batch_entries(source, default_entry)
    elif not source.is_file() or source.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx"):
        raise InputError(f"{recordings} is neither a folder nor a CSV or XLSX manifest, so check its name.")
    else:
        try:
            entries, remarks = read_manifest(Path(recordings).absolute(), default_entry, kind)
        except InputError as error:
            raise InputError(f"Nothing was tracked, because of {source.name}. {error}") from error
    log, progress = log or _discard_arguments, progress or _discard_arguments
    for remark in remarks:
        log(remark)
    return run_batch(
        entries,
        Path(out),
        worker_count=workers,
        scheduler_address=scheduler,
        stall_timeout_s=stall_timeout_s,
        upgrade=bool(upgrade),
        progress=progress,
        log=log,
    )


def _discard_arguments(*_: object) -> None:
    pass
