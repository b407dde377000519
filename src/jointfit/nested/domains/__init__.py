"""Domains: the kinds of output, which decide what may be done to a stage's coordinates."""

from jointfit.nested.domains.base import Domain, Free, Scaled, Shrunk
from jointfit.nested.domains.bits import Bits
from jointfit.nested.domains.codes import OneHot
from jointfit.nested.domains.columns import ChosenColumns
from jointfit.stages.base import Stage

# Keyed by `Traits.output`.
DOMAINS = {
    "free": Free(),
    "shrunk": Shrunk(),
    "nonnegative weights": Scaled(),
    "columns": ChosenColumns(),
    "bits": Bits(),
    "shares": Domain(),
    "codes": Domain(),
    "one-hot": OneHot(),
}


def domain_of(stage: Stage) -> Domain:
    return DOMAINS[stage._traits.output]


__all__ = ["Domain", "domain_of"]
