"""Caching of calibrations, since a run fits one catchment at several lead times, with and without past flow."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from threading import Lock

MAX_CACHE_ENTRIES = 16


def memoize_by_content[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Cache a function's results by a hash of its pickled arguments, so that they may contain arrays.

    Parameters
    ----------
    function
        A pure function with picklable arguments. A result of None is computed again on every call.

    Returns
    -------
    Callable
        A thread-safe wrapper that keeps the `MAX_CACHE_ENTRIES` most recently used results.
    """
    cache: OrderedDict[bytes, T] = OrderedDict()
    lock = Lock()

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        key = sha256(pickle.dumps((args, kwargs))).digest()
        with lock:
            result = cache.pop(key, None)
        if result is None:
            result = function(*args, **kwargs)
        with lock:
            cache[key] = result
            if len(cache) > MAX_CACHE_ENTRIES:
                cache.popitem(last=False)
        return result

    return wrapper
