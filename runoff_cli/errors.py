"""Exceptions that a user can act on, and functions that format their messages."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches

MAX_LISTED_CHOICES = 20


class UserError(ValueError):
    """An invalid config, data file or argument. The message has the form `location: cause. Remedy.`."""


class InterruptedRunError(RuntimeError):
    """An external failure that stopped a run. Repeating the command resumes the run."""


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether an exception was caused by Ctrl-C.

    A compiled kernel wraps the `KeyboardInterrupt` in a `SystemError`, so the chain of causes is searched.

    Parameters
    ----------
    error
        Exception to inspect.

    Returns
    -------
    bool
        True if `error` or any of its causes is a `KeyboardInterrupt`.
    """
    return error is not None and (isinstance(error, KeyboardInterrupt) or is_interrupt(error.__cause__))


def format_error(error: Exception) -> str:
    """Format an exception for a list of failures.

    Parameters
    ----------
    error
        Exception to format.

    Returns
    -------
    str
        The message, prefixed with the exception's type unless it is a `UserError`.
    """
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def try_each_item[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Result:
    """Call a function on each item until a call succeeds.

    Parameters
    ----------
    function
        Function of one item, which raises `UserError` on failure.
    items
        At least one item, in order of preference.

    Returns
    -------
    Result
        The result of the first successful call.

    Raises
    ------
    UserError
        The first item's error, if every call fails.
    """
    errors = []
    for item in items:
        try:
            return function(item)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def suggest_name(name: object, choices: Iterable[str]) -> str:
    """Format the hint for an error about an unknown name.

    Parameters
    ----------
    name
        The unknown name. Case is ignored.
    choices
        The valid names.

    Returns
    -------
    str
        A sentence that suggests the closest valid name or, if none is close, lists up to `MAX_LISTED_CHOICES` names.
    """
    names_by_key = {choice.casefold(): choice for choice in choices}
    if matches := get_close_matches(str(name).casefold(), names_by_key, n=1):
        return f'Did you mean "{names_by_key[matches[0]]}"?'
    ellipsis = ", ..." if len(names_by_key) > MAX_LISTED_CHOICES else ""
    return f"Choose from: {', '.join(list(names_by_key.values())[:MAX_LISTED_CHOICES])}{ellipsis}."
