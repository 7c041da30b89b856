"""Predicting with a trained run."""

from monai_pacer.inference.predictor import Predictor

__all__ = ["Predictor"]
