"""What the debugger tells its user in place of an answer."""


class Refusal(Exception):
    """A command cannot be carried out, for the reason that its text gives."""


class Unavailable(Refusal):
    """A variable of the kernel has no value to show."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
