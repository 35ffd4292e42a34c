"""Random changes of images, which methods and source training share."""
