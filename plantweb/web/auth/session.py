"""Identify the user of a Streamlit page or an HTTP request, and set the session cookie."""

import getpass
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import unquote

import streamlit as st
from starlette.responses import RedirectResponse, Response

from plantweb.errors import InputError
from plantweb.library.classroom.roster import MAX_USER_NAME_LENGTH, Classroom, Student, User
from plantweb.library.storage.recordings import Recording
from plantweb.web.auth.rate_limit import LoginRateLimiter
from plantweb.web.streamlit_internals import is_script_thread
from plantweb.web.urls import JOIN_URL

USER_NAME_COOKIE = "plantweb_name"  # local mode only; set by the review page
# The middleware passes a WebSocket's session token to Streamlit in this header. Streamlit stores it in `st.user`, and
# lets no other token resume that Streamlit session.
SESSION_TOKEN_HEADER = "x-plantweb-pass"

STUDENT_COOKIE_MAX_AGE_DAYS = 180  # one term
REVIEWER_COOKIE_MAX_AGE_DAYS = 14  # it grants full access, and may be left on a lecture room's computer

# The session token of the HTTP request that is being handled; set by the middleware.
request_session_token: ContextVar[str] = ContextVar("request_session_token", default="")


class NotAuthenticatedError(InputError):
    """The request has no valid session token."""

    def __init__(self) -> None:
        super().__init__("You are no longer in this class in this browser. Load the page again to sign in.")


@dataclass(frozen=True)
class ClassroomContext:
    """The state of a server in class mode.

    Links carry their secret in the URL fragment, which browsers never send, so it appears in no log or referrer.
    """

    classroom: Classroom
    urls: list[str]  # base URLs for students, the preferred one first
    is_proxied: bool  # whether `urls[0]` was given with --url
    login_rate_limiter: LoginRateLimiter = field(default_factory=LoginRateLimiter)

    @property
    def uses_https(self) -> bool:
        """Whether students connect over HTTPS."""
        return self.urls[0].startswith("https:")

    @property
    def cookie_name(self) -> str:
        """The session cookie's name. It includes the class's id, because cookies are shared between ports."""
        return f"{'__Host-' * self.uses_https}plantweb_{self.classroom.id[:8]}"

    def build_class_link(self, base_url: str) -> str:
        """Build the link with which a new student joins."""
        return f"{base_url}{JOIN_URL}#class={self.classroom.roster.invitation}"

    def build_personal_link(self, base_url: str, student: Student) -> str:
        """Build the link that logs a browser in as `student`."""
        return f"{base_url}{JOIN_URL}#me={student.secret}"


_classroom_context: ClassroomContext | None = None


def get_classroom_context() -> ClassroomContext | None:
    """Return the class that is being served, or None in local mode."""
    return _classroom_context


@contextmanager
def set_classroom_context(context: ClassroomContext) -> Iterator[None]:
    """Put the process in class mode for the duration of the block."""
    global _classroom_context
    _classroom_context = context
    try:
        yield
    finally:
        _classroom_context = None


def authenticate_class_member() -> User | None:
    """Return the current user in class mode, or None in local mode.

    Without a valid session token, a page is stopped and any other caller gets a `NotAuthenticatedError`.
    """
    if not _classroom_context:
        return None
    is_page = is_script_thread()
    session_token = str(st.user.get(SESSION_TOKEN_HEADER)) if is_page else request_session_token.get()
    if user := _classroom_context.classroom.authenticate(session_token):
        return user
    if is_page:
        st.stop()
    raise NotAuthenticatedError


def get_request_user(cookies: Mapping[str, str]) -> User:
    """Return the user of an HTTP request. In local mode, that is a reviewer named by the cookie or the OS account."""
    return authenticate_class_member() or User(
        unquote(cookies.get(USER_NAME_COOKIE, "")).strip()[:MAX_USER_NAME_LENGTH] or _get_os_user_name()
    )


def get_current_user() -> User:
    """Return the user of the Streamlit page that is running."""
    return authenticate_class_member() or get_request_user(st.context.cookies.to_dict())


def is_class_reviewer() -> bool:
    """Return whether the server is in class mode and the current user is a reviewer."""
    user = authenticate_class_member()
    return user is not None and user.is_reviewer


def is_own_recording(recording: Recording) -> bool:
    """Return whether `recording` is the current student's or, for a reviewer or in local mode, no student's."""
    user = authenticate_class_member()
    return recording.owner == (user.owner if user else "")


def build_session_redirect(context: ClassroomContext, session_token: str, redirect_url: str) -> Response:
    """Build a redirect that replaces the browser's session token. An empty `session_token` logs out."""
    classroom, previous_token = context.classroom, request_session_token.get()
    # Otherwise the previous user's open tabs would stay usable by the next user of this browser.
    if session_token != previous_token and classroom.authenticate(previous_token):
        classroom.revoke_token(previous_token)
    max_age_days = 0
    if user := classroom.authenticate(session_token):
        max_age_days = REVIEWER_COOKIE_MAX_AGE_DAYS if user.is_reviewer else STUDENT_COOKIE_MAX_AGE_DAYS
    response = RedirectResponse(redirect_url, 303)
    response.set_cookie(
        context.cookie_name,
        session_token,
        max_age_days * 24 * 3600,
        secure=context.uses_https,
        httponly=True,
        samesite="lax",  # with "strict", a link from an email or a QR code would arrive without the cookie
    )
    return response


def _get_os_user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return ""
