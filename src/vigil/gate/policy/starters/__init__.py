"""The policies that `vigil policy init` writes out. This package imports nothing of VIGIL."""

from importlib.resources import files


def starter(name: str) -> bytes:
    return files(__name__).joinpath(f"{name}.yaml").read_bytes()
