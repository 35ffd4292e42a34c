"""Architectures, their weights and training, and the modes of their norm layers."""
