"""How the process ends: promptly, and with the cause named."""

import atexit
import gc
import signal
import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from fusion.io.console import note
from fusion.io.interrupts import interrupts_kept, remember_interrupts
from registry import FusionError

STOPPED: dict[object, str] = {128 + signal.SIGINT: "Ctrl-C", 128 + signal.SIGTERM: "SIGTERM"}


def tune_interpreter() -> None:
    # PyTorch's import makes a million objects. Sweeping them then, and at the exit, costs 0.6 s.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_sweep)
    sys.unraisablehook = _repeat_interrupt
    remember_interrupts()


@contextmanager
def plain_messages() -> Iterator[None]:
    try:
        try:
            with interrupts_kept():
                yield
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
    except SystemExit as stop:
        if stop.code in STOPPED:
            note(f"Stopped by {STOPPED[stop.code]}. Repeat the command to go on.")
        raise
    except FusionError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: This machine's memory ran out.")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}")


def _skip_last_sweep() -> None:
    if "triton" not in sys.modules:  # It would report each of its objects as a leak.
        gc.freeze()


def _repeat_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that falls inside a finaliser, so it is raised again just after."""
    if lost.exc_type is KeyboardInterrupt:
        Timer(0.01, interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)
