"""The joint estimators: they check their input, dispatch a fit, and hold its result."""

from jointfit.estimators.autoencoder import JointAutoencoder
from jointfit.estimators.detector import JointOutlierDetector
from jointfit.estimators.predictors import JointClassifier, JointRegressor

__all__ = ["JointAutoencoder", "JointClassifier", "JointOutlierDetector", "JointRegressor"]
