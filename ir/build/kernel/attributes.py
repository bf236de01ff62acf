"""What to say when a kernel's author reads or sets an attribute that is not there."""

from __future__ import annotations

from collections.abc import Mapping

from ir.build.kernel.draft import misuse
from ir.errors import BuildError
from ir.wording import did_you_mean

# Functions that numpy or GLSL has, and Gen9 does not.
RECIPES = {
    "exp": "write k.exp2(x * math.log2(math.e))",
    "log": "write k.log2(x) * math.log(2)",
    "tan": "write k.sin(x) / k.cos(x)",
    "tanh": "write 1 - 2 / (k.exp2(x * 2 * math.log2(math.e)) + 1)",
    "where": "write k.select(c, a, b)",
    "round": "write k.round_even(x)",
    "clip": "write k.clamp(x, low, high)",
    "cast": "write x.cast(type)",
    "for_": "write `with k.range(n) as i:`",
}


class NoAttributeError(BuildError, AttributeError):
    """Also an AttributeError, which `hasattr`, `copy` and numpy rely on."""


def no_attribute(
    owner: object, what: str, name: str, hints: Mapping[str, str], otherwise: str
) -> AttributeError:
    if name.startswith("_"):
        return AttributeError(name)
    public = (known for known in dir(owner) if not known.startswith("_"))
    hint = hints.get(name) or did_you_mean(name, public) or otherwise
    return NoAttributeError(*misuse(f"{what} has no attribute {name!r}; {hint}").args)


def cannot_set(what: str, name: str, hint: str) -> AttributeError:
    return NoAttributeError(*misuse(f"cannot set attribute {name!r} of {what}; {hint}").args)
