"""Remember a Ctrl-C, since a library may swallow it or turn it into an error of its own."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

_pressed = Event()


def remember_interrupts() -> None:
    def remember(number: int, frame: object) -> None:
        _pressed.set()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, remember)


@contextmanager
def interrupts_kept() -> Iterator[None]:
    """However the block ends, a Ctrl-C that fell inside it is what comes out."""
    try:
        yield
    finally:
        if _pressed.is_set():
            _pressed.clear()
            raise KeyboardInterrupt from None
