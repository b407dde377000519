"""Chains of steps, trained end to end by the method of auxiliary coordinates."""

from jointfit.nested.autoencoder import JointAutoencoder
from jointfit.nested.estimators import JointClassifier, JointRegressor

__all__ = ["JointAutoencoder", "JointClassifier", "JointRegressor"]
