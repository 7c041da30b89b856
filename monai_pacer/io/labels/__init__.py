"""Reading landmarks from CSV, 3D Slicer, LabelMe, COCO, Decathlon datalists and DICOM structured reports."""

from monai_pacer.io.labels.collector import MAX_LANDMARKS
from monai_pacer.io.labels.reading import read_labels

__all__ = ["MAX_LANDMARKS", "read_labels"]
