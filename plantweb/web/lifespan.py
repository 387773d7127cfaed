"""Start-up and shutdown of the ASGI app."""

import gc
import pkgutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib import import_module
from threading import Thread

from anyio import to_thread

from plantweb.library.precompute import run_background_precompute
from plantweb.web import ui
from plantweb.web.active_library import ensure_server_library
from plantweb.web.auth.session import get_classroom_context
from plantweb.web.routes.static import compress_plotly_script
from plantweb.web.streamlit_internals import preload_streamlit

# Uploads and previews block a thread while they wait for a decoder, and a class's must not starve other requests.
REQUEST_THREAD_COUNT = 256


@asynccontextmanager
async def run_app_lifespan(app: object) -> AsyncIterator[None]:
    """Run the library's workers for as long as the app runs."""
    with ExitStack() as stack:
        library = stack.enter_context(ensure_server_library())
        to_thread.current_default_thread_limiter().total_tokens = REQUEST_THREAD_COUNT
        library.start_workers()
        stack.callback(library.close)
        stack.enter_context(run_background_precompute(library))
        Thread(target=_import_page_modules, daemon=True).start()
        yield


def _import_page_modules() -> None:
    """Import what the first page and the first metrics need, while the browser loads Streamlit's frontend.

    It cannot run before the lifespan, because importing a component registers it with Streamlit's runtime.
    """
    for module in pkgutil.iter_modules(ui.__path__, f"{ui.__name__}."):
        import_module(module.name)
    import_module("scipy.optimize")
    preload_streamlit()
    if get_classroom_context():  # only a class gets compressed responses
        compress_plotly_script()
    gc.freeze()  # otherwise each full collection traverses these modules and pauses every page
