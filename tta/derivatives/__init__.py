"""ReTTA's third derivatives, by their definition and by jets."""
