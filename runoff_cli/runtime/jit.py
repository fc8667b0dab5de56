"""Decorators that compile functions with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function that Python calls.

    The machine code is cached on disk until the function's own source file changes, or kept only in memory if no
    cache directory is writable. No C wrapper is generated.

    Parameters
    ----------
    **options
        Options of `numba.njit`.

    Returns
    -------
    Callable
        The decorator.
    """
    options |= {"no_cfunc_wrapper": True}

    def decorate_function(function: Function) -> Function:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "no locator available"
            return njit(**options)(function)

    return decorate_function


def helper[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator for a function that only kernels call, which compiles faster than a kernel.

    Define the function in the file of the kernels that call it, so that an edit invalidates their cache.

    Parameters
    ----------
    **options
        Options of `numba.extending.register_jitable`.

    Returns
    -------
    Callable
        The decorator.
    """
    return register_jitable(cache=False, **options)
