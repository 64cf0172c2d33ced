"""Raises a finding about a kernel's text as the TPU's compiler would raise its own refusal."""

import functools

import jax


@functools.cache
def _invalid_kernel_error() -> type[Exception]:
    from jax._src.pallas.mosaic.error_handling import MosaicError

    # Programs catch a refusal as the one, and any finding as the other.
    class InvalidKernelError(jax.errors.JaxRuntimeError, MosaicError):  # type: ignore[misc]
        def __reduce__(self) -> tuple[object, ...]:
            return error_for, self.args

    return InvalidKernelError


def is_invalid_kernel(text: str) -> bool:
    return "error[invalid-kernel]" in text


def error_for(text: str) -> Exception:
    return (_invalid_kernel_error() if is_invalid_kernel(text) else jax.errors.JaxRuntimeError)(
        text
    )
