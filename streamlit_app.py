"""The ASGI app: Streamlit pages, HTTP routes and middleware. The `plantweb` command serves it."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from plantweb.web.auth.middleware import AccessControlMiddleware
from plantweb.web.lifespan import run_app_lifespan
from plantweb.web.routes.assignments import ASSIGNMENT_ROUTES
from plantweb.web.routes.classroom import CLASSROOM_ROUTES
from plantweb.web.routes.edits import EDIT_ROUTES
from plantweb.web.routes.errors import handle_uncaught_error, map_error_to_http
from plantweb.web.routes.login import LOGIN_ROUTES
from plantweb.web.routes.recordings import API_ROUTES
from plantweb.web.start_page import StartPageMiddleware
from plantweb.web.ui.elements import show_error

PAGES_DIRECTORY = Path(__file__).resolve().parent / "pages"
PAGE_NAMES = (
    "upload",
    "tracking",
    "review",
    "metrics",
    "review_queue",
    "compare",
    "fine_tuning",
    "imported",
    "deleted",
)


def main() -> None:
    """Run the page that the URL selects."""
    st.set_page_config(page_title="plantweb", page_icon="🌱", layout="wide")
    pages = [
        st.Page(
            PAGES_DIRECTORY / f"{name}.py",
            title=name.replace("_", " ").capitalize(),
            url_path=name,
            default=name == "upload",
        )
        for name in PAGE_NAMES
    ]
    st.navigation(pages, position="hidden").run()


def handle_script_error(error: Exception) -> bool:
    """Report an exception in a page, a dialog or a widget's callback. True suppresses Streamlit's own message."""
    show_error(map_error_to_http(error)[0])
    return True


app = st.App(
    main,
    routes=[*API_ROUTES, *EDIT_ROUTES, *LOGIN_ROUTES, *CLASSROOM_ROUTES, *ASSIGNMENT_ROUTES],
    middleware=[Middleware(AccessControlMiddleware), Middleware(StartPageMiddleware)],
    lifespan=run_app_lifespan,
    on_script_error=handle_script_error,
    exception_handlers={Exception: handle_uncaught_error},
)
