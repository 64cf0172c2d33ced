"""What the self-test has found of one JAX."""

import dataclasses
import json
import os

from pallas_sim._jax import versions

# It has the verdict that this process goes by, and so its children go by it too.
VARIABLE = "PALLAS_SIM_SELF_TEST"
_FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Verdict:
    jax: str
    # The one message with which runs are refused, if they are.
    failure: str = ""
    # The optional features that do not fully work, each with what has changed in JAX.
    losses: dict[str, str] = dataclasses.field(default_factory=dict)
    # Those of them whose patches are best not made at all.
    left_out: list[str] = dataclasses.field(default_factory=list)

    @staticmethod
    def of_failure(what: str) -> "Verdict":
        return Verdict(versions.installed(), str(versions.failed_self_test(what)))

    def for_installed_jax(self) -> "Verdict":
        return dataclasses.replace(self, jax=versions.installed())

    @staticmethod
    def in_force() -> "Verdict | None":
        verdict = Verdict.from_json(os.environ.get(VARIABLE, ""))
        return verdict if verdict and verdict.jax == versions.installed() else None

    def put_in_force(self) -> None:
        os.environ[VARIABLE] = self.to_json()

    def to_json(self) -> str:
        return json.dumps({"version": _FORMAT, "verdict": vars(self)})

    @staticmethod
    def from_json(text: str | bytes) -> "Verdict | None":
        """None if it is damaged, or has another format."""
        try:
            stored = json.loads(text)
            return Verdict(**stored["verdict"]) if stored["version"] == _FORMAT else None
        except (ValueError, KeyError, TypeError):
            return None
