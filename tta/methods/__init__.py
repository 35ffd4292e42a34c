"""Test-time adaptation methods: one base class, and one file for each method."""
