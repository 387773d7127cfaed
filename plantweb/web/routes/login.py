"""Login and logout routes of class mode.

POST /join takes a form, and responds with a 303 redirect that sets the session cookie. The form's fields are:

    code   the class code, the secret in a link's fragment, or the reviewer key
    name   the user's name; not needed with a personal link
    way    the login method ("typed", "class", "me" or "reviewer"), which selects the form and its error message
    sure   present if the user has confirmed switching to another student's session
"""

import re

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from plantweb.errors import InputError
from plantweb.library.classroom.access_codes import normalize_secret
from plantweb.library.classroom.roster import Student, User
from plantweb.web.auth.session import ClassroomContext, build_session_redirect, get_request_user, request_session_token
from plantweb.web.routes.templates import create_form_route, get_public_base_url, render_template
from plantweb.web.urls import CLASS_URL, JOIN_URL, PERSONAL_LINK_URL

_LOCAL_REDIRECT_PATTERN = re.compile(r"/(?!/)[\w/]*(\?[!-~]*)?")
_RATE_LIMIT_MESSAGE = (
    "Too many wrong codes have come from this network. Scan the QR code instead, or try again in a minute."
)
_INVALID_CODE_MESSAGES = {  # by login method
    "typed": "That is not the class code. Check it against the one that your instructor shows.",
    "class": "This class link is out of date. Type the class code that your instructor shows now.",
    "me": "This personal link no longer works. Ask your instructor for yours: your work is still there.",
    "reviewer": "That is not the reviewer key.",
}


def _show_login_form(
    request: Request, context: ClassroomContext, form: FormData, error_message: str = "", status: int = 200
) -> Response:
    login_method = "reviewer" if "reviewer" in request.query_params else "typed"
    code = form.get("code", "") if form.get("way") == "typed" else ""
    if status == 422:  # only the name is invalid, so the form keeps the code
        login_method, code = str(form.get("way", login_method)), form.get("code", "")
    return render_template(
        "join",
        status,
        login_method=login_method,
        code=code,
        name=form.get("name", ""),
        user=_get_logged_in_user(context),
        next_url=_get_redirect_target(request),
        error_message=error_message,
    )


def _handle_login(request: Request, context: ClassroomContext, form: FormData) -> Response:
    classroom, roster = context.classroom, context.classroom.roster
    secret, name = normalize_secret(str(form.get("code", ""))), str(form.get("name", ""))
    student, is_reviewer = roster.students_by_secret.get(secret), roster.is_reviewer_key(secret)
    # Only the class code is short enough to brute-force. Links and the reviewer key bypass the rate limit, so that
    # failed logins cannot lock out the class or its instructor.
    if not (student or is_reviewer or roster.is_invitation(secret)):
        is_correct = roster.is_class_code(secret)
        if not context.login_rate_limiter.try_attempt(request.client.host if request.client else "", is_correct):
            return _show_login_form(request, context, form, _RATE_LIMIT_MESSAGE, 429)
        if not is_correct:
            message = _INVALID_CODE_MESSAGES.get(str(form.get("way")), _INVALID_CODE_MESSAGES["typed"])
            return _show_login_form(request, context, form, message, 403)
    if student:
        return _handle_personal_link_login(request, context, form, student)
    try:
        if is_reviewer:
            session_token = classroom.create_reviewer_token(name)
        else:
            session_token = classroom.create_student_token(classroom.add_student(name))
    except InputError as error:
        return _show_login_form(request, context, form, str(error), 422)
    redirect_url = _get_redirect_target(request, CLASS_URL if is_reviewer else "/")
    return build_session_redirect(context, session_token, redirect_url)


def _handle_personal_link_login(
    request: Request, context: ClassroomContext, form: FormData, student: Student
) -> Response:
    user, redirect_url = _get_logged_in_user(context), _get_redirect_target(request)
    if user and user.owner == student.id:
        return build_session_redirect(context, request_session_token.get(), redirect_url)
    if user and "sure" not in form:  # another student's link must not silently replace the current session
        return render_template("switch", user=user, student=student)
    return build_session_redirect(context, context.classroom.create_student_token(student), redirect_url)


def _get_logged_in_user(context: ClassroomContext) -> User | None:
    return context.classroom.authenticate(request_session_token.get())


def _get_redirect_target(request: Request, default_url: str = "/") -> str:
    """Return the query parameter `next` if it is a path on this server, otherwise `default_url`."""
    next_url = request.query_params.get("next", "")
    return next_url if _LOCAL_REDIRECT_PATTERN.fullmatch(next_url) else default_url


def _show_personal_link(request: Request, context: ClassroomContext, form: FormData) -> Response:
    if not (student := context.classroom.roster.students_by_id.get(get_request_user(request.cookies).owner)):
        return RedirectResponse(CLASS_URL, 303)
    link = context.build_personal_link(get_public_base_url(request, context), student)
    return render_template("personal_link", student=student, link=link)


def _handle_logout(request: Request, context: ClassroomContext, form: FormData) -> Response:
    return build_session_redirect(context, "", JOIN_URL)


LOGIN_ROUTES = [
    create_form_route("GET", JOIN_URL, _show_login_form),
    create_form_route("POST", JOIN_URL, _handle_login),
    create_form_route("GET", PERSONAL_LINK_URL, _show_personal_link),
    create_form_route("POST", f"{PERSONAL_LINK_URL}/leave", _handle_logout),
]
