"""`tta benchmark`: this library against the plain loop."""
