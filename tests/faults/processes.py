"""Commands in real processes, forked from a server that has done the slow imports once."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["fusion.study.ablate", "fusion.training.loop", "kornia", __name__])


class Command:
    """`limits` are by name in `resource`, such as RLIMIT_FSIZE."""

    def __init__(self, *words, limits=None):
        self._errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        ready = CONTEXT.Event()
        arguments = ([*map(str, words)], self._errors.name, limits or {}, ready)
        self._process = CONTEXT.Process(target=_main, args=arguments)
        self._process.start()
        assert ready.wait(120)

    def runs_after(self, seconds):
        self._process.join(seconds)
        return self._process.is_alive()

    def send(self, number):
        with suppress(ProcessLookupError):
            if self._process.is_alive():
                os.kill(self._process.pid, number)
        return self

    def result(self):
        """The exit status and all that it printed."""
        self._process.join()
        printed = Path(self._errors.name).read_text()
        assert "Traceback" not in printed, printed
        return self._process.exitcode, printed


def _main(words, errors, limits, ready):
    import torch

    from fusion.cli.main import main
    from fusion.training import checkpoints

    sys.stdout = sys.stderr = open(errors, "w", buffering=1)  # noqa: PTH123, SIM115
    sys.dont_write_bytecode = True  # Under a limit on files, Python would leave it cut short.
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, name), (limit, limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    checkpoints.SAVE_SECONDS = 0.05
    sys.argv = ["fusion", *words]
    ready.set()
    main()
