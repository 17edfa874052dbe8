import time


def eventually(condition, seconds=30):
    """Returns the first true value of `condition()`. The limit only keeps a failure finite."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
