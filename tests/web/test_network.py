import socket
from types import SimpleNamespace

import psutil
import pytest

from plantweb.cli import main
from plantweb.errors import InputError
from plantweb.web import server
from plantweb.web.network import ALL_INTERFACES_HOST, list_server_urls, normalize_public_url


def test_list_server_urls_puts_physical_interfaces_first(monkeypatch):
    interfaces = {
        "lo": "127.0.0.1",
        "docker0": "172.17.0.1",
        "eth0": "169.254.3.4",
        "eth1": "10.0.0.9",
        "wlan0": "192.168.1.5",
    }
    addresses = {
        name: [SimpleNamespace(family=socket.AF_INET, address=address)] for name, address in interfaces.items()
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: {name: SimpleNamespace(isup=name != "eth1") for name in interfaces}
    )
    assert list_server_urls(ALL_INTERFACES_HOST, 8501) == ["http://192.168.1.5:8501", "http://172.17.0.1:8501"]


def test_normalize_public_url_returns_browser_origin():
    assert normalize_public_url(" HTTPS://Plants.Example:443/ ") == "https://plants.example"
    assert normalize_public_url("http://bö.example:8080") == "http://xn--b-1ga.example:8080"
    for invalid_url in ("plants.example", "https://plants.example/app", "https://", "https://a:b", "ftp://a"):
        with pytest.raises(InputError, match="--url"):
            normalize_public_url(invalid_url)


@pytest.mark.parametrize(
    ("options", "expected_host"),
    [([], "127.0.0.1"), (["--class"], "0.0.0.0"), (["--class", "--url", "https://plants.example"], "127.0.0.1")],
)
def test_serve_selects_host_by_mode(monkeypatch, tmp_path, capsys, options, expected_host):
    def raise_with_host(host, port):
        raise InputError(f"Asked for {host}.")

    monkeypatch.setattr(server, "open_listening_socket", raise_with_host)
    assert main(["serve", "--data", str(tmp_path), *options]) == 2
    assert f"Asked for {expected_host}." in capsys.readouterr().err


def test_serve_rejects_host_option_without_class(tmp_path, capsys):
    assert main(["serve", "--host", "127.0.0.1", "--data", str(tmp_path)]) == 2
    assert "need --class" in capsys.readouterr().err
