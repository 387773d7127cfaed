"""Every use of Streamlit's private or undocumented API. Check this module when upgrading Streamlit."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from streamlit.file_util import get_static_dir
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.web.bootstrap import load_config_options


def is_script_thread() -> bool:
    """Return whether the caller runs in a Streamlit page, as opposed to a route or a background thread."""
    return get_script_run_ctx(suppress_warning=True) is not None


def encode_redirect_message(url: str) -> bytes:
    """Encode the WebSocket message that makes Streamlit's frontend navigate to `url`."""
    message = ForwardMsg()
    message.auth_redirect.url = url
    return message.SerializeToString()


def reload_streamlit_config(overrides: Mapping[str, object]) -> None:
    """Read Streamlit's config files again and apply `overrides`, keyed by "section.option"."""
    load_config_options(dict(overrides))


def read_index_html() -> str:
    """Read the index.html that loads Streamlit's frontend."""
    return Path(get_static_dir(), "index.html").read_text(encoding="utf-8")


def preload_streamlit() -> None:
    """Do the one-time work that Streamlit defers to the first page (about 0.1 s)."""
    import_module("streamlit.emojis")
    import_module("streamlit.material_icon_names")
    inspect.stack()  # the first element calls this, and the first call resolves the file of every module
