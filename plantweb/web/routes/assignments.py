"""Routes of assignments: a reviewer's forms and marking table, and the comparison that is released to students."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from plantweb.errors import InputError
from plantweb.formats.csv_writer import serialize_csv
from plantweb.library.classroom.assignments import MAX_TITLE_LENGTH, Assignment, AssignmentDefinition
from plantweb.library.classroom.roster import Student
from plantweb.library.export.formats import sanitize_file_stem
from plantweb.library.review.approval import Review
from plantweb.library.review.hand_in import HandInStage, get_hand_in_stage
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration, parse_duration
from plantweb.model.experiments import EXPERIMENT_TITLES, EXPERIMENTS_BY_KIND
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import ClassroomContext
from plantweb.web.routes.templates import create_form_route, render_template
from plantweb.web.urls import CLASS_URL, build_class_comparison_url

_ASSIGNMENTS_URL = f"{CLASS_URL}/assignments"
_ASSIGNMENT_URL = _ASSIGNMENTS_URL + "/{assignment}"
_LIST_FIELDS = ("genotypes", "treatments")


@dataclass(frozen=True)
class StudentLink:
    """A student's name on the Class page, and the page that it opens."""

    name: str
    url: str


def group_students_by_stage(
    assignment: Assignment,
    students: Sequence[Student],
    recordings: Sequence[Recording],
    reviews: Mapping[str, tuple[int, Review]],
) -> dict[HandInStage, list[StudentLink]]:
    """Return the students at each stage of `assignment`. One with several recordings can be at several stages."""
    links: dict[HandInStage, list[StudentLink]] = {stage: [] for stage in get_args(HandInStage)}
    recordings = [recording for recording in recordings if recording.assignment_id == assignment.id]
    for student in students:
        urls_by_stage = {
            get_hand_in_stage(reviews[recording.id][1]): f"/review?recording={recording.id}"
            for recording in reversed(recordings)  # the newest of a stage remains
            if recording.owner == student.id and recording.id in reviews
        }
        for stage, url in (urls_by_stage or {"not uploaded": f"{CLASS_URL}/students/{student.id}"}).items():
            links[stage].append(StudentLink(student.name, url))
    return links


def _find_requested_assignment(request: Request) -> Assignment | None:
    assignment_id = request.path_params.get("assignment")
    return get_authorized_library().get_assignment(assignment_id) if assignment_id else None


def _render_form(assignment: Assignment | None, values: Mapping[str, Any], error_message: str = "") -> Response:
    kinds = [assignment.definition.kind] if assignment else EXPERIMENTS_BY_KIND
    return render_template(
        "assignment",
        422 if error_message else 200,
        assignment=assignment,
        values=values,
        experiments_by_kind={kind: EXPERIMENTS_BY_KIND[kind] for kind in kinds},
        experiment_titles=EXPERIMENT_TITLES,
        max_title_length=MAX_TITLE_LENGTH,
        error_message=error_message,
    )


def _format_form_values(definition: AssignmentDefinition) -> dict[str, str]:
    return {
        "title": definition.title,
        "experiment": f"{definition.kind}:{definition.experiment}",
        "interval": format_duration(definition.interval_s) if definition.interval_s else "",
        "view": definition.view,
        **{name: "\n".join(getattr(definition, name)) for name in _LIST_FIELDS},
    }


def _parse_form(form: FormData) -> AssignmentDefinition:
    """The library validates the kind, the experiment and the view."""
    kind, _, experiment = str(form.get("experiment", "")).partition(":")
    interval_text = str(form.get("interval", "")).strip()
    fields = {
        "title": str(form.get("title", "")),
        "kind": kind,
        "experiment": experiment,
        "interval_s": parse_duration(interval_text) if interval_text else None,
        "view": str(form.get("view", "side")),
        **{name: tuple(str(form.get(name, "")).splitlines()) for name in _LIST_FIELDS},
    }
    return AssignmentDefinition(**cast("dict[str, Any]", fields))


def _show_form(request: Request, context: ClassroomContext, form: FormData) -> Response:
    assignment = _find_requested_assignment(request)
    return _render_form(assignment, _format_form_values(assignment.definition) if assignment else {})


def _save_assignment(request: Request, context: ClassroomContext, form: FormData) -> Response:
    assignment = _find_requested_assignment(request)
    try:
        get_authorized_library().save_assignment(_parse_form(form), assignment.id if assignment else None)
    except InputError as error:
        return _render_form(assignment, dict(form), str(error))
    return RedirectResponse(CLASS_URL, 303)


def _delete_assignment(request: Request, context: ClassroomContext, form: FormData) -> Response:
    get_authorized_library().delete_assignment(request.path_params["assignment"])
    return RedirectResponse(CLASS_URL, 303)


def _set_released(request: Request, context: ClassroomContext, form: FormData) -> Response:
    get_authorized_library().set_comparison_released(request.path_params["assignment"], "withdraw" not in form)
    return RedirectResponse(CLASS_URL, 303)


def _serve_marking_table(request: Request, context: ClassroomContext, form: FormData) -> Response:
    library, assignment_id = get_authorized_library(), request.path_params["assignment"]
    file_name = f"{sanitize_file_stem(library.get_assignment(assignment_id).definition.title)}-marking.csv"
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(file_name)}"}
    return Response(serialize_csv(library.build_marking_table(assignment_id)), headers=headers, media_type="text/csv")


def _serve_class_comparison(request: Request, context: ClassroomContext, form: FormData) -> Response:
    return HTMLResponse(get_authorized_library().render_class_comparison(request.path_params["assignment"]))


ASSIGNMENT_ROUTES = [
    *(create_form_route("GET", url, _show_form) for url in (_ASSIGNMENTS_URL, _ASSIGNMENT_URL)),
    *(create_form_route("POST", url, _save_assignment) for url in (_ASSIGNMENTS_URL, _ASSIGNMENT_URL)),
    create_form_route("POST", f"{_ASSIGNMENT_URL}/delete", _delete_assignment),
    create_form_route("POST", f"{_ASSIGNMENT_URL}/release", _set_released),
    create_form_route("GET", f"{_ASSIGNMENT_URL}/marking.csv", _serve_marking_table),
    create_form_route("GET", build_class_comparison_url("{assignment}"), _serve_class_comparison),
]
