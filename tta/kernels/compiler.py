"""C code for x86 CPUs: compiled on first use, for one layer width at a time, and cached."""

import ctypes
import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

import torch

from tta.files import atomic_write, cache_dir, short_hash

_COMPILE = ("cc", "-O2", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")
_TARGETS = {
    "AVX2": ("-march=haswell", "-DLANES=8"),
    "AVX512": ("-march=skylake-avx512", "-DLANES=16"),
}


@functools.cache
def compiled(name: str, **sizes: int) -> ctypes.CDLL | None:
    """The file `name`.c with `sizes` defined; None on other hardware or with no C compiler."""
    if not (target := _TARGETS.get(torch.backends.cpu.get_cpu_capability())):
        return None
    source = Path(__file__).with_name(f"{name}.c")
    command = (*_COMPILE, *target, *(f"-D{size}={value}" for size, value in sizes.items()))
    path = cache_dir() / "kernels" / f"{name}.{short_hash(source.read_text() + repr(command))}.so"
    try:
        if not _is_whole(path):
            with tempfile.TemporaryDirectory() as folder, atomic_write(path) as file:
                built = Path(folder, path.name)
                subprocess.run([*command, source, "-o", built], check=True, capture_output=True)
                file.write(built.read_bytes() + hashlib.sha256(built.read_bytes()).digest())
        return ctypes.CDLL(str(path))
    except (OSError, subprocess.CalledProcessError):
        return None


def _is_whole(library: Path) -> bool:
    """By the checksum at its end, which the loader ignores. Loading half a library is a crash."""
    content = library.read_bytes() if library.exists() else b""
    return hashlib.sha256(content[:-32]).digest() == content[-32:]


def suits(*tensors: torch.Tensor) -> bool:
    """Whether these are float32 on a CPU, and meant to stay so."""
    plain = all(t.is_cpu and t.dtype == torch.float32 for t in tensors)
    return plain and not torch.is_autocast_enabled("cpu")
