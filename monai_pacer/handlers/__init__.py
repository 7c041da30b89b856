"""Handlers for MONAI's engines."""

from monai_pacer.handlers.average import WeightAverageHandler
from monai_pacer.handlers.checkpoint import ResumeHandler
from monai_pacer.handlers.gate import CurriculumGateHandler
from monai_pacer.handlers.metrics import MeanERE, MeanRadialError, SuccessDetectionRate
from monai_pacer.handlers.progress import TrainingProgressHandler

__all__ = [
    "CurriculumGateHandler",
    "MeanERE",
    "MeanRadialError",
    "ResumeHandler",
    "SuccessDetectionRate",
    "TrainingProgressHandler",
    "WeightAverageHandler",
]
