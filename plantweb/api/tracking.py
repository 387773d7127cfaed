"""The `track_apex` and `track_roots` functions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from plantweb.api.arguments import (
    DurationArgument,
    LabelArgument,
    PointArgument,
    ScaleArgument,
    TargetKindArgument,
    parse_bases_argument,
    parse_calibration_arguments,
    parse_crop_argument,
    parse_keyframes_argument,
    parse_label_arguments,
    parse_point_argument,
    parse_scale_argument,
    parse_target_kind_argument,
    parse_timeline_arguments,
    parse_trim_argument,
    validate_view,
)
from plantweb.api.scale import add_scale_finding
from plantweb.corrections import Label
from plantweb.errors import InputError
from plantweb.files.paths import PathArgument
from plantweb.formats.keyframe_table import KeyframeTable
from plantweb.media.encoding import encode_jpeg
from plantweb.media.scale.proposals import propose_scales
from plantweb.media.unreadable import TolerantFrames
from plantweb.model.analysis import Analysis
from plantweb.model.experiments import Experiment
from plantweb.model.marks import normalize_track_settings
from plantweb.model.recording import Clip, Setup
from plantweb.model.timeline import TimelineOptions
from plantweb.model.tracks import CameraView, ProgressCallback, Tracking
from plantweb.model.unet_settings import UnetSettings, UnetTracking
from plantweb.pipeline import track
from plantweb.pipeline.analyze import analyse
from plantweb.pipeline.cache_key import build_tracking_request, get_tracker_version
from plantweb.pipeline.inputs import (
    hash_tracing_file,
    hash_weights_file,
    open_new_recording,
    validate_reference_image,
)
from plantweb.pipeline.run_directory import (
    check_output_directory,
    list_run_file_names,
    serialize_scan_table,
    write_run_directory,
)
from plantweb.pipeline.scan_table import build_scan_table
from plantweb.pipeline.source_frames import convert_source_frames, count_source_frames
from plantweb.pipeline.validation import validate_experiment, validate_setup
from plantweb.report.recording import render_recording_report
from plantweb.roots import ROOT_RESOLUTIONS

# Sharp on a laptop display.
_REPORT_IMAGE_LONG_SIDE_PX = 1280
_RUN_METADATA_CLIP_FIELDS = (
    *("width", "height", "frames", "card_start", "sha256", "pictures", "table_start"),
    *("names", "source_frames", "capture_steps"),
)


def track_apex(
    recording: PathArgument,
    points: Iterable[PointArgument] = (),
    *,
    keyframes: PathArgument | pd.DataFrame | None = None,
    target_kind: TargetKindArgument = "auto",
    bases: Iterable[PointArgument | None] = (),
    stabilise: bool = True,
    fixed_point: PointArgument | None = None,
    view: CameraView = "side",
    mm_per_px: ScaleArgument | None = None,
    interval: DurationArgument | None = None,
    duration: DurationArgument | None = None,
    timeline: PathArgument | pd.DataFrame | None = None,
    assume: str | Iterable[str] = (),
    trim: tuple[int, int | None] | None = None,
    name: LabelArgument = (),
    genotype: LabelArgument = (),
    treatment: LabelArgument = (),
    experiment: Experiment | None = None,
    method: str = "default",
    weights: PathArgument | None = None,
    unet: UnetSettings | None = None,
    out: PathArgument | None = None,
    progress: ProgressCallback | None = None,
) -> Analysis:
    """Track shoot tips through a video, or a directory or ZIP of photos, and measure them.

    `points` holds each tip as (x, y) in frame 0 or as (x, y, frame), and `bases` its stem's base in the same
    order; without points the tips are found, and the result's `sources` says where. `trim` is the first and last
    frame to keep, with None for the very last; by default all frames before a closing logo card are kept.
    `keyframes`, in place of `points`, is a table with the columns track, frame, x_px and y_px. Each track passes
    through all its rows, and the tracks are numbered from 1 in ascending order of the table's numbers.
    `target_kind` is "apex" for the growing tip, "point" for the marked material point, or "auto"; once for all tracks,
    or once for each. `stabilise=False` leaves the camera's motion in the measurements, and `fixed_point` marks a
    stationary object to measure that motion from.
    `name`, `genotype` and `treatment` are each one text for all plants, or one for each in the order of `points`.
    `mm_per_px="auto"` reads the scale from a ruler in the image, or else from the file's metadata, and raises
    `InputError` if there is none. A given scale that disagrees with a ruler's ticks gets a warning in `findings`.
    `experiment` selects what the report leads with; by default it is inferred from the tracks.
    `timeline` is a table of the frames to use and their times, and `assume` settles an ambiguous order.
    `weights` is a file from `train`, and `unet` holds the settings of that method. With `out`, the files of
    `plantweb track apex` are written to that directory.
    Raises `InputError` for input that cannot be used.
    """
    tips = tuple(map(parse_point_argument, points))
    keyframe_table = None if keyframes is None else parse_keyframes_argument(keyframes, len(tips))
    tips = keyframe_table.tips if keyframe_table else tips
    given_mm_per_px, is_scale_automatic = parse_scale_argument(mm_per_px)
    setup = Setup(
        tips=tips,
        keyframes=keyframe_table.keyframes if keyframe_table else (),
        target_kinds=parse_target_kind_argument(target_kind, len(tips)),
        is_stabilized=bool(stabilise),
        fixed_point=None if fixed_point is None else parse_point_argument(fixed_point),
        bases=parse_bases_argument(bases),
        view=validate_view(view),
        calibration=parse_calibration_arguments(given_mm_per_px, interval, duration),
        experiment=experiment,
        method=method,
        weights=None if weights is None else hash_weights_file(Path(weights)),
        unet=unet or UnetSettings(),
    )
    labels = parse_label_arguments(len(setup.tips), name=name, genotype=genotype, treatment=treatment)
    return _track_and_analyze(
        Path(recording),
        normalize_track_settings(setup),
        labels,
        parse_timeline_arguments(timeline, assume, setup.calibration),
        trim,
        out,
        progress,
        is_scale_automatic=is_scale_automatic,
        weights=None if weights is None else Path(weights),
        keyframe_table=keyframe_table,
    )


def track_roots(
    recording: PathArgument,
    sources: Iterable[PointArgument] = (),
    *,
    reference: PathArgument | None = None,
    crop: Sequence[int] | None = None,
    mm_per_px: ScaleArgument | None = None,
    interval: DurationArgument | None = None,
    duration: DurationArgument | None = None,
    timeline: PathArgument | pd.DataFrame | None = None,
    assume: str | Iterable[str] = (),
    trim: tuple[int, int | None] | None = None,
    name: LabelArgument = (),
    genotype: LabelArgument = (),
    treatment: LabelArgument = (),
    experiment: Experiment | None = None,
    method: str = "default",
    resolution: str = ROOT_RESOLUTIONS[0],
    polarity: str = "auto",
    plant_type: str = "auto",
    weights: PathArgument | None = None,
    tracing: PathArgument | None = None,
    out: PathArgument | None = None,
    progress: ProgressCallback | None = None,
) -> Analysis:
    """Track and measure every root in a directory or ZIP of scans, a multi-page TIFF, a video or one image.

    `sources` holds the point where each plant's roots start, as (x, y) or (x, y, frame); without any they are
    proposed. `reference` is an image of the empty rig, and `crop` the (left, top, right, bottom) to search, in pixels.
    `polarity` is "dark" or "bright" for roots that are so against their background, and `plant_type` is "dicot" or
    "cereal". Both are inferred by default and, like `weights`, apply only to the default method.
    `tracing` is an RSML file of one of the scans, which is measured in place of tracking, and dated with `weights`.
    The rest is as for `track_apex`.
    """
    given_mm_per_px, is_scale_automatic = parse_scale_argument(mm_per_px)
    setup = Setup(
        kind="roots",
        sources=tuple(map(parse_point_argument, sources)),
        crop=None if crop is None else parse_crop_argument(crop),
        calibration=parse_calibration_arguments(given_mm_per_px, interval, duration),
        experiment=experiment,
        method=method,
        resolution=resolution,
        polarity=polarity,
        plant_type=plant_type,
        weights=None if weights is None else hash_weights_file(Path(weights)),
    )
    if tracing is not None:
        if reference is not None or build_tracking_request(setup) != build_tracking_request(
            Setup(kind="roots", weights=setup.weights)
        ):
            raise InputError("A tracing replaces the tracker, so leave out its sources, crop, rig and other settings.")
        setup = replace(setup, tracing=hash_tracing_file(Path(tracing)), tracing_name=Path(tracing).name)
    labels = parse_label_arguments(len(setup.sources), name=name, genotype=genotype, treatment=treatment)
    return _track_and_analyze(
        Path(recording),
        setup,
        labels,
        parse_timeline_arguments(timeline, assume, setup.calibration),
        trim,
        out,
        progress,
        is_scale_automatic=is_scale_automatic,
        reference=None if reference is None else Path(reference),
        weights=None if weights is None else Path(weights),
        tracing=None if tracing is None else Path(tracing),
    )


def _track_and_analyze(
    path: Path,
    setup: Setup,
    labels: dict[str, list[str]],
    timeline_options: TimelineOptions,
    trim: tuple[int, int | None] | None,
    out: PathArgument | None,
    progress: ProgressCallback | None,
    *,
    is_scale_automatic: bool,
    reference: Path | None = None,
    weights: Path | None = None,
    tracing: Path | None = None,
    keyframe_table: KeyframeTable | None = None,
) -> Analysis:
    validate_experiment(setup)
    if out is not None:
        check_output_directory(Path(out), list_run_file_names(setup.kind), path)
    frames, clip = open_new_recording(path, setup.kind, timeline_options)
    if trim is not None:
        setup = replace(setup, trim=parse_trim_argument(trim, count_source_frames(clip)))
    setup = convert_source_frames(
        setup, clip, has_clip_indices=bool(keyframe_table and keyframe_table.has_clip_indices)
    )
    validate_setup(clip, setup, require_tips=False)
    if reference:
        setup = replace(setup, reference=validate_reference_image(reference, path, clip))
    proposals = propose_scales(frames, clip) if is_scale_automatic or setup.calibration.mm_per_px else None
    if proposals and is_scale_automatic:
        setup = proposals.apply_automatic_scale(setup)
    if tips_detected := setup.kind == "shoots" and not setup.tips:
        setup = replace(setup, tips=track.detect_initial_tips(frames, setup, weights))
    tracking = track.track_frames(frames, setup, progress, reference, weights, tracing)
    label_corrections = [
        Label(index + 1, **{kind: texts[index % len(texts)] for kind, texts in labels.items()})
        for index in range(len(setup.tips or tracking.sources) if labels else 0)
    ]
    analysis = analyse(tracking, clip, setup, label_corrections)
    if proposals:
        analysis = add_scale_finding(analysis, proposals, is_automatic=is_scale_automatic)
    if setup.kind == "shoots":
        remarks = (*analysis.remarks, *_describe_automatic_choices(tracking, clip, setup, tips_detected))
        if keyframe_table and (renumbering_remark := keyframe_table.describe_renumbering()):
            remarks += (renumbering_remark,)
        analysis = replace(analysis, remarks=remarks)
    if out is not None:

        def encode_frame(frame: int) -> bytes:
            image = TolerantFrames(frames)[frame].rgb(_REPORT_IMAGE_LONG_SIDE_PX)
            return encode_jpeg(image[:: -1 if frame in analysis.turned else 1])

        name = path.absolute().name
        clip_metadata = {field_name: getattr(clip, field_name) for field_name in _RUN_METADATA_CLIP_FIELDS}
        run_metadata = {
            "input": name,
            **clip_metadata,
            "method": setup.method,
            "method_version": get_tracker_version(setup),
        }
        if proposals:
            run_metadata["scale_proposals"] = proposals
        run_metadata["labels"] = analysis.labels.to_dict("records")
        if setup.kind == "roots":
            run_metadata["sources"] = [asdict(source) for source in analysis.sources]
            run_metadata["scans"] = serialize_scan_table(build_scan_table(analysis, clip, setup.calibration))
        elif tips_detected:
            run_metadata["found_tips"] = [asdict(tip) for tip in setup.tips]
        if weights:
            run_metadata["weights"] = {"file": weights.name, "sha256": setup.weights}
        if isinstance(tracking, UnetTracking):
            run_metadata |= {"search_px": tracking.search_px, "model_updates": tracking.model_updates}
        report_html = render_recording_report(analysis, tracking, clip, replace(setup, name=name), encode_frame)
        write_run_directory(Path(out), analysis, report_html, setup, run_metadata)
    return analysis


def _describe_automatic_choices(tracking: Tracking, clip: Clip, setup: Setup, tips_detected: bool) -> Iterator[str]:
    """Yield a remark for each setting that the tracker selected automatically."""
    if tips_detected:
        frames = clip.source_frames or range(clip.frames)
        yield "Found these tips: " + " ".join(f"--point {tip.x:g},{tip.y:g}@{frames[tip.frame]}" for tip in setup.tips)
    if isinstance(tracking, UnetTracking):
        if setup.unet.search_px is None:
            yield f"The speed test chose --search-range {tracking.search_px:g}."
        if setup.unet.update:
            yield tracking.describe_model_updates()
