"""Faster convolutions for x86 CPUs. The rest of the library imports them from here."""

from tta.kernels.winograd import does_most_of, fast_convolutions

__all__ = ["does_most_of", "fast_convolutions"]
