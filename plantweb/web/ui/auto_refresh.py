"""Rerun a page when another tab or a worker changes its data.

The browser polls for changes. A timed fragment is unsuitable: its tick would blank a page that has just been opened.
"""

from plantweb.web.routes.recordings import get_revision_tag
from plantweb.web.ui.components import FrontendComponent
from plantweb.web.urls import REVISION_URL

_WATCHER_COMPONENT = FrontendComponent("watcher")


def enable_auto_refresh(recording_id: str | None = None) -> None:
    """Rerun the page when the recording changes or, without `recording_id`, when any accessible one does.

    Call it before reading the page's data, so that no change is missed between the two.
    """
    _WATCHER_COMPONENT.show(
        "watcher",
        {"url": f"{REVISION_URL}?of={recording_id or ''}", "revision": get_revision_tag(recording_id)},
        "noticed",
    )
