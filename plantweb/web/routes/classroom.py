"""Routes with which reviewers manage a class's codes and students.

They check no role themselves: `AccessControlMiddleware` restricts every path under `CLASS_URL` to reviewers.
"""

from collections import Counter, defaultdict

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from plantweb.errors import InputError
from plantweb.library.classroom.roster import Student
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import ClassroomContext, build_session_redirect, get_request_user
from plantweb.web.formatting import describe_backups, format_review_status
from plantweb.web.routes.assignments import group_students_by_stage
from plantweb.web.routes.errors import NotFoundError
from plantweb.web.routes.templates import create_form_route, get_public_base_url, render_template
from plantweb.web.urls import CLASS_URL

_STUDENT_URL = CLASS_URL + "/students/{student}"


def _build_invitation_variables(request: Request, context: ClassroomContext) -> dict[str, str]:
    base_url = get_public_base_url(request, context)
    return {"base_url": base_url, "link": context.build_class_link(base_url), "code": context.classroom.roster.code}


def _show_class_overview(request: Request, context: ClassroomContext, form: FormData) -> Response:
    library, roster = get_authorized_library(), context.classroom.roster
    reviews, recording_counts = library.get_all_reviews(), defaultdict[str, Counter[str]](Counter)
    recordings = library.list_recordings()
    students = sorted(roster.students, key=lambda student: student.name.casefold())
    for recording in recordings:
        if recording.id in reviews:
            _, review = reviews[recording.id]
            recording_counts[recording.owner].update(("all", review.state))
    return render_template(
        "class",
        200,
        **_build_invitation_variables(request, context),
        reviewer_key=roster.key,
        is_new_key="new-key" in request.query_params,
        students=students,
        former_students=library.list_former_students(),
        backup_warning=describe_backups(library.list_backup_times()),
        assignments=[
            (assignment, group_students_by_stage(assignment, students, recordings, reviews))
            for assignment in library.list_assignments()
        ],
        recording_counts=recording_counts,
        user=get_request_user(request.cookies),
    )


def _show_projector_page(request: Request, context: ClassroomContext, form: FormData) -> Response:
    return render_template("projector", 200, **_build_invitation_variables(request, context))


def _rotate_class_code(request: Request, context: ClassroomContext, form: FormData) -> Response:
    context.classroom.rotate_class_code()
    return RedirectResponse(CLASS_URL, 303)


def _rotate_reviewer_key(request: Request, context: ClassroomContext, form: FormData) -> Response:
    user_name = get_request_user(request.cookies).name  # first, because the rotation invalidates this session too
    context.classroom.rotate_reviewer_key()
    session_token = context.classroom.create_reviewer_token(user_name)
    return build_session_redirect(context, session_token, f"{CLASS_URL}?new-key#key")


def _get_requested_student(request: Request, context: ClassroomContext) -> Student:
    if student := context.classroom.roster.students_by_id.get(request.path_params["student"]):
        return student
    raise NotFoundError("This student is no longer in the class.")


def _show_student(request: Request, context: ClassroomContext, form: FormData) -> Response:
    student, library = _get_requested_student(request, context), get_authorized_library()
    recordings = [
        (recording, format_review_status(recording, library.get_review(recording.id)))
        for recording in library.list_recordings(student.id)
    ]
    link = context.build_personal_link(get_public_base_url(request, context), student)
    backup_warning = describe_backups(library.list_backup_times())
    return render_template("student", student=student, link=link, recordings=recordings, backup_warning=backup_warning)


def _rotate_personal_link(request: Request, context: ClassroomContext, form: FormData) -> Response:
    student_id = _get_requested_student(request, context).id
    context.classroom.rotate_student_secret(student_id)
    return RedirectResponse(_STUDENT_URL.format(student=student_id), 303)


def _remove_student(request: Request, context: ClassroomContext, form: FormData) -> Response:
    context.classroom.remove_student(_get_requested_student(request, context).id)
    return RedirectResponse(CLASS_URL, 303)


def _erase_student(request: Request, context: ClassroomContext, form: FormData) -> Response:
    get_authorized_library().erase_student(request.path_params["student"])
    return RedirectResponse(CLASS_URL, 303)


def _erase_class(request: Request, context: ClassroomContext, form: FormData) -> Response:
    if str(form.get("confirmation", "")).strip().casefold() != "erase":
        raise InputError("Nothing was erased. To erase the class, go back and type the word “erase”.")
    get_authorized_library().erase_class()
    return RedirectResponse(CLASS_URL, 303)


CLASSROOM_ROUTES = [
    create_form_route("GET", CLASS_URL, _show_class_overview),
    create_form_route("GET", f"{CLASS_URL}/projector", _show_projector_page),
    create_form_route("POST", f"{CLASS_URL}/code", _rotate_class_code),
    create_form_route("POST", f"{CLASS_URL}/key", _rotate_reviewer_key),
    create_form_route("GET", _STUDENT_URL, _show_student),
    create_form_route("POST", f"{_STUDENT_URL}/link", _rotate_personal_link),
    create_form_route("POST", f"{_STUDENT_URL}/remove", _remove_student),
    create_form_route("POST", f"{_STUDENT_URL}/erase", _erase_student),
    create_form_route("POST", f"{CLASS_URL}/erase", _erase_class),
]
