"""Pictures of fitted models, drawn with matplotlib.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. Labels are shown as
they are written, never as mathtext.
"""

from jointfit.plot.curves import learning_curve, regularization_path, size_curve, spectrum
from jointfit.plot.dictionaries import words
from jointfit.plot.filter_banks import filters
from jointfit.plot.maps import class_embedding, decision_map
from jointfit.plot.reconstructions import reconstructions

__all__ = [
    "class_embedding",
    "decision_map",
    "filters",
    "learning_curve",
    "reconstructions",
    "regularization_path",
    "size_curve",
    "spectrum",
    "words",
]
