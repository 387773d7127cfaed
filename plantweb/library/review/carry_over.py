"""Report the labels and corrections of earlier results that do not apply to the current one, or may not."""

from collections.abc import Iterator, Mapping, Sequence

from plantweb.corrections import Label, describe_correction
from plantweb.library.review.remapping import CorrectionRemapper, parse_correction
from plantweb.library.review.replay import ReplayState
from plantweb.library.storage.history import HistoryEntry, filter_active_corrections
from plantweb.model.findings import Finding
from plantweb.text import format_noun_count

_MAX_LISTED_CORRECTIONS = 3  # the history lists all


def build_carry_over_findings(
    remapper: CorrectionRemapper, history_entries: Sequence[HistoryEntry], state: ReplayState
) -> tuple[Finding, ...]:
    """Return findings for unapplied labels, labels on an unconfirmed plant, and unapplied corrections."""
    entries = filter_active_corrections(history_entries)
    label_entries = [entry for entry in entries if entry.kind == Label.kind]
    return (
        *_report_unapplied_labels(remapper, label_entries, state),
        *_report_unconfirmed_labels(remapper, label_entries, state),
        *_report_unapplied_corrections([entry for entry in entries if entry.kind != Label.kind], state),
    )


def _report_unapplied_labels(
    remapper: CorrectionRemapper, entries: Sequence[HistoryEntry], state: ReplayState
) -> Iterator[Finding]:
    """Each is a warning while a plant that it could belong to has no labels. Entering the labels again resolves it."""
    tracks = state.editable_tracks
    unlabeled_plants = tracks.plant_ids - tracks.labels.keys()
    labels_by_plant: dict[tuple[str | None, int], dict[str, str]] = {}
    last_entries = {}
    for entry in entries:
        if entry.number in state.errors and isinstance(label := parse_correction(entry.kind, entry.body), Label):
            labels_by_plant.setdefault((entry.result, label.plant), {}).update(label.specified_fields)
            last_entries[entry.result, label.plant] = entry
    for (result_key, plant), fields in labels_by_plant.items():
        labels, entry = {key: text for key, text in fields.items() if text}, last_entries[result_key, plant]
        matched_plants = {match.plant for match in remapper.match_plants(entry).values()}
        if not labels or any(
            labels.items() <= other.items() for number, other in tracks.labels.items() if number not in matched_plants
        ):
            continue
        yield Finding(
            "identity",
            f"What was plant {plant} before the recording was tracked again is not among the present plants, so its "
            f"labels are kept but not in use: {_format_labels(labels)}. If it is one of them, enter these labels in "
            "Review, or restore the earlier marks in Set up.",
            "warning" if unlabeled_plants - matched_plants else "info",
        )


def _report_unconfirmed_labels(
    remapper: CorrectionRemapper, entries: Sequence[HistoryEntry], state: ReplayState
) -> Iterator[Finding]:
    """Any later label of the same plant shows that the user has checked it."""
    is_confirmed_by_plant = {}
    for entry in entries:
        if isinstance(label := state.applied_corrections.get(entry.number), Label):
            is_confirmed_by_plant[label.plant] = (label.plant, False) not in remapper.match_plants(entry).values()
    present_plants = state.editable_tracks.plant_ids
    for plant, is_confirmed in is_confirmed_by_plant.items():
        if (
            not is_confirmed
            and plant in present_plants
            and (text := _format_labels(state.editable_tracks.labels[plant]))
        ):
            yield Finding(
                "identity",
                f"The mark of plant {plant} was moved, and its labels moved with it: {text}. "
                "If the mark is now on another plant, change them in Review.",
                "info",
            )


def _report_unapplied_corrections(entries: Sequence[HistoryEntry], state: ReplayState) -> Iterator[Finding]:
    if unapplied := [entry for entry in entries if entry.number in state.errors]:
        listed = unapplied[:_MAX_LISTED_CORRECTIONS]
        descriptions = " ".join(describe_correction(parse_correction(entry.kind, entry.body)) for entry in listed)
        yield Finding(
            "identity",
            f"{format_noun_count(len(unapplied), 'correction')} of earlier tracks could not be applied to the present "
            f"ones: {descriptions}{' …' if len(unapplied) > len(listed) else ''} The history in Review lists each as "
            "not in force, and restoring the earlier marks in Set up brings it back.",
        )


def _format_labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key} “{text}”" for key, text in labels.items() if text)
