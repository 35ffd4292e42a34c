"""`tta.adapt`: the checks, saved states, undoing and the warning, round any method."""
