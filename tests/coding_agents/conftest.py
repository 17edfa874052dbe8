import ctypes
import fcntl
import socket
import struct

import pytest

from tests.coding_agents.laptop import Laptop

_CLONE_NEWNET = 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@pytest.fixture
def only_loopback():
    """Moves this thread, with the threads and programs that it starts, to an empty network."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "unshare"):
        pytest.skip("this system has no namespaces")
    with open("/proc/thread-self/ns/net") as outer:
        if libc.unshare(_CLONE_NEWNET) != 0:
            pytest.skip("making a namespace needs root")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            assert libc.setns(outer.fileno(), _CLONE_NEWNET) == 0


@pytest.fixture
def laptop(only_loopback, start_vigil, tmp_path):
    return Laptop(tmp_path, start_vigil())
