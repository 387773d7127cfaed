"""The type of a path argument in the public API."""

from os import PathLike

PathArgument = str | PathLike[str]
