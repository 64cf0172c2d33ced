"""The one exception of the package."""


class UsageError(ValueError):
    """pallas-sim cannot do what was asked: a bad option, chip, path or JAX version."""
