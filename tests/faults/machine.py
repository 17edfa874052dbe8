"""A disk that can fill up, and wall clocks that can be stepped, for a run's own processes only."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

_FILL_STEP = 2**20  # a step that fails is undone whole, so one large step might never succeed


def find_faketime():
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class WallClock:
    """Processes started with `variables` follow it within a second. Monotonic time is left be."""

    def __init__(self, path):
        self.offset = self.furthest = 0
        self._path = path
        self.set(0)
        self.variables = {
            "LD_PRELOAD": str(find_faketime()),
            "FAKETIME_TIMESTAMP_FILE": str(path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, seconds_ahead):
        self.offset, self.furthest = seconds_ahead, max(self.furthest, seconds_ahead)
        draft = self._path.with_suffix(".draft")
        draft.write_text(f"{seconds_ahead:+d}\n")
        draft.chmod(0o644)
        draft.replace(self._path)


def remove_faketime_leftovers(pid):
    """libfaketime removes these only at a normal exit."""
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)


@contextmanager
def small_disk(folder):
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=500m,mode=755", "tmpfs", folder],
        check=True,
        capture_output=True,
    )
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def can_mount():
    with (
        suppress(OSError, subprocess.CalledProcessError),
        tempfile.TemporaryDirectory(prefix="vigil-faults-") as folder,
        small_disk(folder),
    ):
        return True
    return False


def fill(folder, leaving):
    """Grows a file in the folder until only so many bytes are free."""
    with (folder / "ballast").open("ab") as ballast:
        while (excess := shutil.disk_usage(folder).free - leaving) > 0:
            with suppress(OSError):  # someone else took some of it first
                end = os.fstat(ballast.fileno()).st_size
                os.posix_fallocate(ballast.fileno(), end, min(excess, _FILL_STEP))


def make_room(folder):
    (folder / "ballast").unlink()
