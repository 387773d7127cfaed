"""Describe how a recording was tracked, calibrated and measured, in the style of a paper's methods section."""

from collections.abc import Iterator
from dataclasses import fields

from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import format_duration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import VIEW_DESCRIPTIONS, Tracking
from plantweb.model.unet_settings import UnetSettings, UnetTracking
from plantweb.text import format_noun_count
from plantweb.version import __version__

_SHOOT_TRACKER_DESCRIPTIONS = {
    "default": "its default tracker, which joins optical flow with a network that finds the marked tip and its stem "
    "from the features of a ResNet-18 (He et al. 2016). It is not the U-Net tracker of Mao et al. 2023.",
    "unet": "its implementation of the U-Net tracker of Mao et al. 2023, on frames resized to 640 px.",
    "klt": "pyramidal Lucas-Kanade flow of corners around the tip (KLT), a baseline of Mao et al. 2023.",
    "block": "block matching by normalised correlation, a baseline of Mao et al. 2023.",
}
_EARLIER_DEFAULT_DESCRIPTION = (  # for a stored result of release 0.1.0
    "the default tracker of its release 0.1.0, which joins optical flow with a U-Net (Ronneberger et al. 2015) that "
    "detects apices. It is not the U-Net tracker of Mao et al. 2023."
)
_TARGET_KIND_DESCRIPTIONS = {"apex": "the growing apex", "point": "the marked material point"}
_CURVE_TRACKING_TEXT = (
    "carried from frame to frame as curves, which are fitted to each frame and extended at their tips"
)
_NETWORK_TRACING_TEXT = (
    "traced as shortest paths on the output of a U-Net (Ronneberger et al. 2015) trained on drawn and traced roots"
)
_THESIS_CITATION = "Alabart Gutierrez del Olmo 2017"

_REFERENCES_BY_CITATION = {
    _THESIS_CITATION: "Alabart Gutierrez del Olmo (2017). Tracking of the growth of roots based on "
    "multi-object tracking techniques. Master's thesis, Université catholique de Louvain.",
    "He et al. 2016": "He, Zhang, Ren and Sun (2016). Deep residual learning for image recognition. "
    "CVPR 2016, 770-778.",
    "Kuhn 1955": "Kuhn (1955). The Hungarian method for the assignment problem. Naval Research Logistics Quarterly "
    "2:83-97.",
    "Mao et al. 2023": "Mao, Liu et al. (2023). A deep learning approach to track Arabidopsis seedlings' "
    "circumnutation from time-lapse videos. Plant Methods 19:18. doi:10.1186/s13007-023-00984-5",
    "Ronneberger et al. 2015": "Ronneberger, Fischer and Brox (2015). U-Net: convolutional networks for biomedical "
    "image segmentation. MICCAI 2015, 234-241.",
}

MEASUREMENT_METHODS_TEXT: dict[RecordingKind, str] = {
    "shoots": "Lost and interpolated frames were left out. Each track was smoothed over time, by no more than its "
    "position noise (at most 3 px) explains; sparse series were interpolated. Path and speed were taken along that "
    "curve. A period and a swing are given where a rhythm was significant against a red-noise null model over at "
    "least 1.5 cycles. Bend is the turn of the stem's apical fifth. The 95% intervals come from a parametric bootstrap "
    "with autoregressive noise, plus the variation between cycles.",
    "roots": "Lengths were measured along each root, from the seed or from the parent's axis, so swaying does not "
    "count as growth. Over a series, they were fitted against time so as never to fall, and elongation is the slope "
    "of that fit. Angles are projections on the plane of the image.",
}


def describe_tracking_method(clip: Clip, setup: Setup, by_network: bool) -> str:
    """Describe the tracker. Recordings that were tracked with the same method get identical text."""
    program = f"plantweb {__version__}"
    if not clip.pictures:
        text = f"Positions were imported as a table and measured with {program}, which did not track them."
        removal_text = (
            "removed where the table's markers on a ruler showed it" if setup.is_stabilized else "not removed"
        )
        return f"{text} Camera motion was {removal_text}."
    if setup.kind == "roots" and setup.tracing:
        text = f"Roots were imported from an RSML tracing and measured with {program}, which did not trace them."
        dating_text = (
            " Other frames were registered to the traced one, and dated from the file or else from the images."
        )
        return text + (dating_text if clip.frames > 1 else "")
    if setup.kind == "roots":
        registration_text = " Frames were registered to the first." if clip.frames > 1 else ""
        tracker_text = _describe_root_tracker(clip, setup, by_network) + _describe_root_settings(setup)
        return f"Roots were found with {program}.{registration_text} {tracker_text}"
    is_earlier_default = setup.method == "default" and not by_network
    description = _EARLIER_DEFAULT_DESCRIPTION if is_earlier_default else _SHOOT_TRACKER_DESCRIPTIONS[setup.method]
    text = f"Shoot tips were tracked with {program}, using {description}"
    if setup.weights:
        text += _describe_custom_weights(setup.weights)
    elif setup.method == "unet" or is_earlier_default:
        text += " The network was trained on drawn shoots only."
    elif setup.method == "default":
        text += " The ResNet was trained on ImageNet, and the rest of the network on drawn shoots."
    if setup.method == "unet":
        text += _describe_unet_settings(setup.unet)
    if not setup.is_stabilized:
        return text + " Camera motion was not removed."
    reference = "a marked stationary object" if setup.fixed_point else "corners and edges in the image"
    return f"{text} Camera motion was estimated from {reference}, and removed."


def _describe_root_settings(setup: Setup) -> str:
    """Return a sentence, with a leading space, for each setting that replaces a default."""
    text = "" if setup.polarity == "auto" else f" The roots were specified as {setup.polarity} against the background."
    if setup.plant_type != "auto":
        text += f" The plants were specified as {setup.plant_type}s."
    return text + (_describe_custom_weights(setup.weights) if setup.weights else "")


def _describe_custom_weights(sha256: str) -> str:
    return f" The network's weights were the user's own (SHA-256 {sha256[:12]})."


def _describe_unet_settings(settings: UnetSettings) -> str:
    changed = [
        f"{field.name} = {value}"
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default and field.name != "update"
    ]
    text = f" Model Update was {'on' if settings.update else 'off'}."
    return text + (f" These settings differed from the defaults: {', '.join(changed)}." if changed else "")


def _describe_root_tracker(clip: Clip, setup: Setup, by_network: bool) -> str:
    if setup.method != "default":
        text = (
            "Tips were detected as local maxima of the shortest-path distance from the seed, and classed by the paths "
            f"that they share, after {_THESIS_CITATION}, at its {setup.resolution} resolution."
        )
        linking_text = (
            f" They were linked by the Hungarian algorithm (Kuhn 1955) with that thesis's {setup.method} cost."
        )
        return text + (linking_text if clip.frames > 1 else "")
    if clip.frames == 1:
        return f"They were {_NETWORK_TRACING_TEXT}, which builds on the shortest-path detection of {_THESIS_CITATION}."
    if not by_network:
        return (
            f"Each plant's first root was found as a shortest path, after {_THESIS_CITATION}. "
            f"Roots were then {_CURVE_TRACKING_TEXT}."
        )
    return (
        f"They were {_NETWORK_TRACING_TEXT}, and linked by the Hungarian algorithm (Kuhn 1955) "
        f"with a cost adapted from the backward cost of {_THESIS_CITATION}."
    )


def describe_recording_methods(tracking: Tracking, clip: Clip, setup: Setup) -> str:
    """Extend `describe_tracking_method` with this recording's search range, view and calibration."""
    sentences = [describe_tracking_method(clip, setup, tracking.by_network)]
    if isinstance(tracking, UnetTracking) and setup.unet.search_px is None:
        sentences.append(f"The speed test chose a search range of {tracking.search_px:g} px.")
    if setup.kind == "shoots":
        sentences += _describe_marks(setup)
        sentences.append(f"The plants were seen from {VIEW_DESCRIPTIONS[setup.view]}.")
    elif setup.reference and not setup.tracing:
        sentences.append("The rig was masked with an image taken without plants.")
    mm_per_px, interval_s = setup.calibration.mm_per_px, setup.calibration.compute_interval_s(clip.capture_count)
    sentences.append(f"The scale was {mm_per_px:.4g} mm per pixel." if mm_per_px else "Lengths are in pixels.")
    if clip.frames > 1 and interval_s:
        sentences.append(f"Frames were {format_duration(interval_s)} apart.")
    elif clip.frames > 1:
        sentences.append("Times came with the input." if clip.times_s else "Times are in frames.")
    return " ".join(sentences)


def _describe_marks(setup: Setup) -> Iterator[str]:
    """Yield a sentence on the keyframes, and one for each target kind that was specified."""
    if keyframe_count := sum(map(len, setup.keyframes)):
        yield f"The tracks were constrained to pass through {format_noun_count(keyframe_count, 'further keyframe')}."
    for target_kind, description in _TARGET_KIND_DESCRIPTIONS.items():
        if numbers := [str(number) for number, kind in enumerate(setup.target_kinds, 1) if kind == target_kind]:
            yield f"{'Tracks' if len(numbers) > 1 else 'Track'} {', '.join(numbers)} followed {description}."


def list_cited_references(text: str) -> list[str]:
    """Return the full reference of each work that `text` cites."""
    return [reference for citation, reference in _REFERENCES_BY_CITATION.items() if citation in text]
