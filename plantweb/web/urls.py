"""URL paths of the app's own routes."""

from importlib.metadata import version

JOIN_URL = "/join"
PERSONAL_LINK_URL = "/me"
CLASS_URL = "/class"
UPLOADS_URL = "/api/uploads"
PREPARED_DOWNLOADS_URL = "/api/downloads/"
REVISION_URL = "/api/revision"
PLOTLY_URL = f"/api/plotly-{version('plotly')}.js"


def build_recording_url(recording_id: str) -> str:
    """Return the prefix of a recording's routes, with a trailing slash."""
    return f"/api/recordings/{recording_id}/"


def build_frame_url(recording_id: str, frame: int) -> str:
    """Return the URL of a frame's JPEG preview."""
    return f"{build_recording_url(recording_id)}frames/{frame}.jpg"


def build_recording_downloads_url(recording_id: str) -> str:
    """Return the prefix of a recording's downloads, to which a file name is appended."""
    return f"{build_recording_url(recording_id)}downloads/"


def build_selection_downloads_url(token: str) -> str:
    """Return the prefix of a registered selection's downloads, to which a file name is appended."""
    return f"/api/selections/{token}/downloads/"


def build_class_comparison_url(assignment_id: str) -> str:
    """Return the URL of an assignment's anonymous comparison."""
    return f"/api/assignments/{assignment_id}/comparison.html"
