from tta.methods.base import Method
from tta.models import norms


class Source(Method):
    """No adaptation: the model as trained, in evaluation mode."""

    title = "Source"
    mode = norms.STORED
