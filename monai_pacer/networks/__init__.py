"""The detectors: networks from a view of an image to one heatmap per landmark."""

from monai_pacer.networks.detector import Detection, Detector
from monai_pacer.networks.two_level import TwoLevelDetector
from monai_pacer.networks.unet import UNetDetector
from monai_pacer.networks.volume import VolumeDetector
from monai_pacer.plan import Plan

__all__ = ["Detection", "Detector", "TwoLevelDetector", "UNetDetector", "VolumeDetector", "build_detector"]


def build_detector(plan: Plan) -> Detector:
    """Return the plan's detector, with untrained weights."""
    if plan.detector == "unet3d":
        return VolumeDetector(plan)
    return UNetDetector(plan) if plan.detector == "unet" else TwoLevelDetector(plan)
