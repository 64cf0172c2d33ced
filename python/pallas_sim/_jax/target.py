"""The simulated slice that JAX compiles for and runs on."""

from pallas_sim import _engine


class Target:
    def __init__(self, session: _engine.Session, *, custom_chip: bool, rounds_f32: bool) -> None:
        self.session = session
        self.chip = session.chip()
        # The chip comes from the user's file, whose figures then replace those that JAX knows.
        self.custom_chip = custom_chip
        # The f32 matmuls outside kernels round their operands to bf16, as on the chip.
        self.rounds_f32 = rounds_f32
        # For each device: its chip's coordinates, and its number on the chip.
        self.places = session.places()
        # The executables with kernels, by `id`, each with its calls in the session.
        self.programs: dict[int, tuple[object, list[int]]] = {}
        # By the same `id`: what their kernels add to XLA's analysis of their cost.
        self.cost_corrections: dict[int, dict[str, int]] = {}
        # Kernels that the program gave to JAX's own interpreter.
        self.interpreted = 0
        # The texts of the errors that the program has been told of.
        self.raised: set[str] = set()


# JAX's state is global, so this is too. The last one is current.
targets: list[Target] = []


def current() -> Target:
    return targets[-1]
