"""What the bundle's training config is made of."""

from monai_pacer.training.session import TrainingSession

__all__ = ["TrainingSession"]
