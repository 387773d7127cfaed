"""The `serve` and `class` commands."""

from pathlib import Path

import click

from plantweb.cli.options import data_option
from plantweb.errors import InputError
lazy from plantweb.library.classroom.roster import Classroom
lazy from plantweb.library.storage.paths import ROSTER_FILE_NAME, get_default_library_directory
lazy from plantweb.web.server import serve_class, serve_locally


@click.command()
@click.option("--class", "for_class", is_flag=True, help="Serve a class on the network, behind a class code.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="The port to listen on.")
@data_option
@click.option("--url", metavar="URL", help="With --class: the address that students open, such as a proxy's.")
@click.option(
    "--host",
    metavar="ADDRESS",
    help="With --class: the address to listen on.  [default: all, or 127.0.0.1 with an https --url]",
)
def serve_command(for_class: bool, port: int | None, data: Path | None, url: str | None, host: str | None) -> None:
    """Run the app without opening a browser."""
    if (url or host) and not for_class:
        raise InputError("--url and --host need --class: without a class code, only this computer may connect.")
    if for_class:
        serve_class(port=port, data_directory=data, host=host, url=url)
    else:
        serve_locally(port=port, data_directory=data, open_browser=False)


@click.command("class")
@data_option
@click.option("--new-code", is_flag=True, help="Replace the class code and link. Students stay signed in.")
@click.option("--new-key", is_flag=True, help="Replace the reviewer key, and sign out its open tabs.")
def class_command(data: Path | None, new_code: bool, new_key: bool) -> None:
    """Show or change the class code and the reviewer key, also while the class is being served."""
    root = data or get_default_library_directory()
    try:
        if not (root / ROSTER_FILE_NAME).is_file():
            raise InputError(f"No class has been served from {root}; give the folder that it is kept in with --data.")
        classroom = Classroom(root)
        if new_code:
            classroom.rotate_class_code()
        if new_key:
            classroom.rotate_reviewer_key()
    except OSError as error:
        raise InputError(f"The class in {root} cannot be read or changed ({error.strerror}).") from error
    click.echo(classroom.roster.format_credentials())
