"""The kinds of model that a search can choose from, a file each (internal)."""

from jointfit.families.base import ModelSpec
from jointfit.families.chains import StageChain
from jointfit.families.linear import PlainLinear
from jointfit.families.nets import Net
from jointfit.families.oblique import ObliqueVotes
from jointfit.families.prototypes import Centres
from jointfit.families.text import TextModel
from jointfit.families.trees import Boosting, SingleTree
from jointfit.families.votes import Votes

# From the simplest on. When time is short, the first are the ones that run.
FAMILIES: tuple[type[ModelSpec], ...] = (
    PlainLinear,
    SingleTree,
    Net,
    TextModel,
    Boosting,
    Centres,
    Votes,
    ObliqueVotes,
    StageChain,
)
