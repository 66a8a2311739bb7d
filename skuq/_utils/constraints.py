"""What a parameter or an argument may be, in the form of scikit-learn's constraints."""

from numbers import Integral, Real
from typing import Any

from skuq._utils.sklearn_private import Interval, StrOptions, validate_parameter_constraints

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
RATE = Interval(Real, 0, 1, closed="left")
FRACTION = Interval(Real, 0, 1, closed="neither")


def one_of(*options: str) -> Any:
    """Allow only these strings as a parameter's value.

    Parameters
    ----------
    *options : str
        The strings.

    Returns
    -------
    object
        An entry for the ``allowed`` list of :func:`parameter`.
    """
    return StrOptions(set(options))


def check_argument(function: str, name: str, value: Any, *allowed: Any) -> None:
    """Check one argument of a function or method and raise scikit-learn's error."""
    validate_parameter_constraints({name: list(allowed)}, {name: value}, caller_name=function)
