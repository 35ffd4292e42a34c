"""A user's images, labels, classes and models: one way in for every command and benchmark."""
