"""The exceptions of the package, and what it adds to JAX's."""

# Of an exception that stands for error findings: their kinds.
KINDS_ATTRIBUTE = "_pallas_sim_kinds"


class UsageError(ValueError):
    """pallas-sim cannot do what was asked: a bad option, chip, path or JAX version."""


class UnusableJaxError(UsageError):
    """No run can start with the installed JAX."""


def kinds_of(error: BaseException | None) -> frozenset[str]:
    return getattr(error, KINDS_ATTRIBUTE, frozenset())
