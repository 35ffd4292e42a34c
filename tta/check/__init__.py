"""`tta check`: whether a machine takes every method's stored steps."""
