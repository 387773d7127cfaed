"""The `train` function: train a network from scratch, or fine-tune one on labelled images."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from plantweb.apex import TRAINABLE_APEX_METHODS
from plantweb.errors import InputError
from plantweb.evaluation.ground_truth import LabeledClipArgument, parse_clip_pairs, read_labeled_clips
from plantweb.files.paths import PathArgument
from plantweb.model.tracks import ProgressCallback
from plantweb.model.unet_settings import MAX_UNET_WIDTH
from plantweb.pipeline.inputs import hash_weights_file
from plantweb.pipeline.run_directory import validate_new_output_file
lazy from plantweb.api.library import load_training_labels
lazy from plantweb.library.jobs.fine_tuning_task import LabeledRecording
lazy from plantweb.training.labeled_clips import LabeledFrames
lazy from plantweb.training.labeled_scans import snap_scan_labels
lazy from plantweb.training.root_label_files import read_labeled_series, read_traced_directory
lazy from plantweb.training.roots import training as root_training
lazy from plantweb.training.roots.tracings import TracedImage
lazy from plantweb.training.shoots.fine_tuning import fine_tune_shoot_network
lazy from plantweb.training.shoots.training import read_background_photos, train_shoot_network
lazy from plantweb.training.unet import fine_tune_unet, train_unet

MIN_TRAINING_STEPS = 40  # the learning rate rises over the first twentieth, which must be two steps or more


def train(
    out: PathArgument,
    clips: Iterable[LabeledClipArgument] = (),
    *,
    method: str = "default",
    recordings: str | Iterable[str] = (),
    data: PathArgument | None = None,
    tracings: PathArgument | Iterable[PathArgument] = (),
    partial_tracings: bool = False,
    from_scratch: bool = False,
    weights: PathArgument | None = None,
    width: int | None = None,
    backgrounds: PathArgument | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Write weights for the network of `method` to the new file `out`.

    Each of `clips` is a recording and its labels: a table with track, frame, x_px and y_px, or a run's directory.
    `recordings` names corrected recordings in the library `data`. They fine-tune `weights`, or else the shipped ones.
    With no labels it trains from scratch on drawn plants, and `width` sets the U-Net's. The default method draws some
    of its shoots on the photos in the directory `backgrounds`.
    For the method `roots`, a clip's labels are a run, an RSML file or a directory of them, and `tracings` are
    directories of images with their RSML files. `partial_tracings` says that those files omit some roots.
    `from_scratch` adds the labelled roots to a training from scratch, in place of fine-tuning.
    Raises `InputError` for input that cannot be used.
    """
    out, clips = Path(out), list(clips)
    names = [recordings] if isinstance(recordings, str) else list(recordings)
    directories = [Path(tracings)] if isinstance(tracings, str | os.PathLike) else list(map(Path, tracings))
    has_labels = bool(clips or names or directories)
    validate_new_output_file(out, "weights")
    if method not in (*TRAINABLE_APEX_METHODS, "roots"):
        raise InputError(f"Only {', '.join(TRAINABLE_APEX_METHODS)} and roots have a network to train, not {method!r}.")
    if method != "roots" and (directories or partial_tracings or (from_scratch and has_labels)):
        raise InputError(f"Tracings, and labels in a training from scratch, are for the method roots, not {method}.")
    if width is not None and (method != "unet" or has_labels):
        raise InputError("The width can be chosen only for the method unet, and only in training from scratch.")
    if width is not None and not 1 <= width <= MAX_UNET_WIDTH:
        raise InputError(f"The width must be from 1 to {MAX_UNET_WIDTH}, not {width}.")
    if backgrounds is not None and (method != "default" or has_labels):
        raise InputError("Backgrounds can be given only for the default method, and only in training from scratch.")
    if steps is not None and steps < MIN_TRAINING_STEPS:
        raise InputError(f"Training takes at least {MIN_TRAINING_STEPS} steps, not {steps}.")
    if weights is not None and from_scratch:
        raise InputError("A training from scratch starts from no weights: omit either --weights or --from-scratch.")
    if weights is not None and not has_labels:
        raise InputError("Weights to start from are for fine-tuning, so give a labelled clip too.")
    initial_weights_path = None if weights is None else Path(weights)
    if initial_weights_path:
        hash_weights_file(initial_weights_path)
    stored = _load_recordings(names, data, method)
    arguments: dict[str, Any] = {"width": width, "steps": steps, "seed": seed, "progress": progress}
    options = {name: value for name, value in arguments.items() if value is not None}
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".writing-") as staging_directory:
        staged_path = Path(staging_directory, "weights.pt")
        if method == "roots":
            traced_images = _snap_root_labels(clips, directories, stored, is_rsml_complete=not partial_tracings)
            if has_labels and not from_scratch:
                root_training.fine_tune_root_network(
                    staged_path, traced_images, initial_weights_path=initial_weights_path, **options
                )
            else:
                root_training.train_root_network(staged_path, tracings=traced_images, **options)
        elif has_labels:
            fine_tune = fine_tune_unet if method == "unet" else fine_tune_shoot_network
            labeled_frames = [LabeledFrames(*clip[1:]) for clip in read_labeled_clips(clips)]
            labeled_frames += [recording.open_labeled_frames() for recording in stored]
            fine_tune(staged_path, labeled_frames, initial_weights_path=initial_weights_path, **options)
        elif method == "unet":
            train_unet(staged_path, **options)
        else:
            photos = [] if backgrounds is None else read_background_photos(Path(backgrounds))
            train_shoot_network(staged_path, photos=photos, **options)
        staged_path.replace(out)


def _load_recordings(names: list[str], data: PathArgument | None, method: str) -> list[LabeledRecording]:
    if data is not None and not names:
        raise InputError(f"The library {data} is only where recordings are looked up, so name those to learn from.")
    recordings = load_training_labels(names, data) if names else []
    for recording in (labeled.recording for labeled in recordings):
        if (recording.setup.kind == "roots") != (method == "roots"):
            raise InputError(
                f"{recording.title!r} shows {recording.setup.kind}, which the method {method} does not track."
            )
    return recordings


def _snap_root_labels(
    clips: list[LabeledClipArgument], directories: list[Path], stored: list[LabeledRecording], *, is_rsml_complete: bool
) -> list[TracedImage]:
    """All files are validated before the first image is decoded."""
    series = [read_labeled_series(*pair, is_rsml_complete=is_rsml_complete) for pair in parse_clip_pairs(clips)]
    for directory in directories:
        series += read_traced_directory(directory, is_complete=is_rsml_complete)
    traced_images = [image for labeled in series for image in snap_scan_labels(*labeled)]
    return traced_images + [image for recording in stored for image in recording.snap_scans()]
