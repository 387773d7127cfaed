"""The server's listening socket, and the URLs at which clients reach it."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address
from urllib.parse import urlsplit

lazy import psutil

from plantweb.errors import InputError

LOOPBACK_HOST = "127.0.0.1"
ALL_INTERFACES_HOST = "0.0.0.0"
DEFAULT_PORTS = range(8501, 8601)

# Any other host name that resolves to loopback indicates DNS rebinding.
LOCALHOST_PATTERN = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
# Interfaces of containers, virtual machines and VPNs, which a phone on the local network cannot reach.
_VIRTUAL_INTERFACE_PATTERN = re.compile(
    r"docker|br-|bridge|veth|virbr|vmnet|vmware|v(irtual)?box|u?tun|tap|wg|tailscale|zt", re.IGNORECASE
)


def open_listening_socket(host: str, port: int | None) -> socket.socket:
    """Listen on the IPv4 address `host`. `port` defaults to the first free one of `DEFAULT_PORTS`."""
    try:
        with socket.socket() as probe:
            probe.bind((str(IPv4Address(host)), 0))
    except ValueError, OSError:
        raise InputError(f"{host} is not an IPv4 address of this computer; choose another with --host.") from None
    for candidate_port in DEFAULT_PORTS if port is None else [port]:
        with suppress(OSError, OverflowError):
            listener = socket.create_server((host, candidate_port))
            # asyncio leaves Nagle's algorithm on for such a socket, which delays each small response by 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(f"Port {port or DEFAULT_PORTS[0]} is in use or not allowed; choose another with --port.")


def normalize_public_url(url: str) -> str:
    """Validate a proxy's public URL and return it in the form of a browser's Origin header."""
    error = InputError(
        f"--url takes an address with nothing after the name, such as https://plants.example.edu, not {url!r}."
    )
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise error from None
    default_port = {"http": 80, "https": 443}.get(parts.scheme)
    if not (default_port and host) or parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise error
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}{'' if port in (None, default_port) else f':{port}'}"


def list_server_urls(host: str, port: int) -> list[str]:
    """List the URLs of a server that listens on `host` and `port`, physical interfaces first."""
    addresses = (_list_interface_addresses() or [LOOPBACK_HOST]) if host == ALL_INTERFACES_HOST else [host]
    return [f"http://{address}:{port}" for address in addresses]


def _list_interface_addresses() -> list[str]:
    """List the routable IPv4 addresses of the active interfaces, without sending a packet."""
    active_names = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    addresses = [
        (name, IPv4Address(entry.address))
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in active_names and entry.family == socket.AF_INET
    ]
    addresses.sort(key=lambda pair: bool(_VIRTUAL_INTERFACE_PATTERN.match(pair[0])))
    return [str(address) for _, address in addresses if not (address.is_loopback or address.is_link_local)]
