"""Kernels that start with the libraries already imported, which takes most of a page's time.

One process imports them, and each kernel is a fork of it. So pages still share no state.
"""

import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

from garbage import collect_garbage_rarely
from jupyter_client.provisioning import LocalProvisioner

from tta.files import PROJECT
from tta.launch.notebooks import this_python

_IMPORTED = [
    "ipykernel.kernelapp",
    "ipykernel.debugger",
    "jupyter_book.cli.main",  # a new process imports the program that started it
    "matplotlib.backends.backend_pdf",
    "seaborn",
    "torch._dynamo",  # which the first optimiser imports
    "tta.report",
    __name__,
]


def kernel_manager() -> type:
    """The class for papermill. Only on Linux is it safe to fork after importing PyTorch."""
    if sys.platform != "linux":
        return this_python()
    # The forking process reads these as it starts.
    paths = [str(PROJECT), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or the unused debugger prints a warning
    multiprocessing.set_forkserver_preload(_IMPORTED)

    class Forking(this_python()):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.provisioner = _Provisioner(kernel_spec=self.kernel_spec, parent=self)

    return Forking


class _Provisioner(LocalProvisioner):
    async def launch_kernel(self, cmd: list[str], **settings: Any) -> Any:
        arguments = cmd[cmd.index("-f") :]  # what follows `python -m ipykernel_launcher`
        self.process = _Kernel(arguments, settings["cwd"])
        return self.connection_info


class _Kernel:
    """A forked kernel, with as much of `subprocess.Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def __init__(self, arguments: list[str], folder: str) -> None:
        context = multiprocessing.get_context("forkserver")
        self.process = context.Process(target=_serve, args=(arguments, folder))
        self.process.start()

    def poll(self) -> int | None:
        return self.process.exitcode

    def wait(self) -> int | None:
        self.process.join()
        return self.process.exitcode

    def send_signal(self, number: int) -> None:
        if self.process.is_alive():
            os.kill(self.process.pid, number)

    def kill(self) -> None:
        self.process.kill()

    def terminate(self) -> None:
        self.process.terminate()


def _serve(arguments: list[str], folder: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    collect_garbage_rarely()
    os.chdir(folder)
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())  # it ends with its parent
