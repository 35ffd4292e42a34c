"""Your own model on your own images: `tta.compare`, `tta compare` and `tta predict`."""
