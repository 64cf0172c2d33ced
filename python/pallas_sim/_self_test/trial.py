"""Tries the imported JAX: first the names in the table of patches, and then real kernels."""

import contextlib
import os
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator

import jax  # noqa: F401 (it is what is tried)

from pallas_sim._errors import UnusableJaxError
from pallas_sim._jax import load_seam, versions
from pallas_sim._jax.patches import Patches
from pallas_sim._self_test.verdict import VARIABLE, Verdict

type _Announce = Callable[[str], object]


def judge(announce: _Announce = lambda _: None) -> Verdict:
    """`announce` hears of each check before it runs, in case it is the process's last."""
    try:
        trial = _Trial(announce)
        return trial.verdict()
    except UnusableJaxError as error:
        return Verdict(versions.installed(), str(error))
    except Exception as error:
        return Verdict.of_failure(_in_words(error))


class _Trial:
    def __init__(self, announce: _Announce) -> None:
        self._announce = announce
        self._seam = load_seam()
        self._losses = self._seam.probe()
        self._left_out: list[str] = []

    def verdict(self) -> Verdict:
        features = self._seam.optional_features()
        if self._failure(self._seam.REQUIRED, without=[]):
            # An optional patch that no longer fits can break everything, so each is tried in turn.
            self._require_pass(without=features)
            for tried, feature in enumerate(features, 1):
                without = [*self._left_out, *features[tried:]]
                self._give_up(feature, self._failure(self._seam.REQUIRED, without))
        harmful = list(self._left_out)
        for feature in (feature for feature in features if feature not in harmful):
            self._give_up(feature, self._failure(feature, without=harmful))
        if self._left_out != harmful:
            self._require_pass(without=self._left_out)
        return Verdict(versions.installed(), "", self._losses, self._left_out)

    def _give_up(self, feature: str, failure: str) -> None:
        if failure:
            self._losses.setdefault(feature, failure)
            self._left_out.append(feature)

    def _require_pass(self, without: Collection[str]) -> None:
        if failure := self._failure(self._seam.REQUIRED, without):
            raise versions.failed_self_test(failure)

    def _failure(self, feature: str, without: Collection[str]) -> str:
        """What went wrong in the first of the feature's checks that failed, if one did."""
        from pallas_sim._self_test.checks import CHECKS

        for check in (check for check in CHECKS if check.serves == feature):
            self._announce(check.name)
            try:
                with _as_if_passed(without):
                    check.run()
            except Exception as error:
                return f"{check.name}: {_in_words(error)}"
            self._losses = self._seam.losses | self._losses
        return ""


@contextlib.contextmanager
def _as_if_passed(left_out: Collection[str]) -> Iterator[None]:
    patches = Patches()
    patches.set_item(
        os.environ, VARIABLE, Verdict(versions.installed(), "", {}, [*left_out]).to_json()
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        patches.undo()


def _in_words(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error, UnusableJaxError) and error.__cause__ else error
    words = str(cause).strip().partition("\n")[0][:300]
    if isinstance(cause, AssertionError) and words:
        return words
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return f"{type(cause).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}: {words}"
