"""Small DICOM files for tests."""

import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset

AXIAL = [1, 0, 0, 0, 1, 0]


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def ramp(rows=5, columns=7, dtype=np.uint16):
    return np.arange(rows * columns).reshape(rows, columns).astype(dtype)


def dicom(pixels=None, photometric="MONOCHROME2", **tags):
    pixels = ramp() if pixels is None else pixels
    dataset = item(SOPClassUID=uid.CTImageStorage, SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID="1.2.3")
    dataset.Modality = "CT"
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(pixels, photometric, pixels.itemsize * 8)
    dataset.update(item(**tags))
    return dataset


def save(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dcmwrite(path, dataset, enforce_file_format=True)
    return path


def save_series(folder, positions, prefix="s", **tags):
    """Write slice i at positions[i], with 100 * i added to its pixels."""
    tags = {"ImageOrientationPatient": AXIAL, "PixelSpacing": [0.8, 0.5], **tags}
    for index, position in enumerate(positions):
        position = [0, 0, position] if np.isscalar(position) else list(position)
        save(folder / f"{prefix}{index}", dicom(ramp() + 100 * index, ImagePositionPatient=position, **tags))
    return folder


def enhanced(heights, slopes=None):
    """Return an enhanced CT whose frame i lies at heights[i], with 100 * i added to its pixels."""
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[3, 4, height])],
            PixelMeasuresSequence=[item(PixelSpacing=[0.8, 0.5])],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for height, slope in zip(heights, slopes or [1] * len(heights), strict=True)
    ]
    return dicom(
        np.stack([ramp() + 100 * index for index in range(len(heights))]),
        SOPClassUID=uid.EnhancedCTImageStorage,
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])],
    )
