"""Chains of steps, trained end to end by the method of auxiliary coordinates."""

from jointfit.nested.estimators import JointClassifier, JointRegressor

__all__ = ["JointClassifier", "JointRegressor"]
