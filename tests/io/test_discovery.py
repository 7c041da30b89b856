import os

import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid

from monai_pacer import InputError
from monai_pacer.io.discovery import discover_images
from monai_pacer.io.images import read_geometry
from tests.io.dicom_files import AXIAL, dicom, ramp, save, save_series


def sizes(root):
    return {image.id: len(image.paths) for image in discover_images(root).images}


def test_a_pacs_export(tmp_path):
    save_series(tmp_path / "p1" / "ct", [0, 1, 2])
    save_series(tmp_path / "p2", [0, 1], prefix="a", SeriesInstanceUID="1.5")
    save_series(tmp_path / "p2", [0, 1, 2, 3], prefix="b", SeriesInstanceUID="1.6")
    save_series(
        tmp_path / "p2", [0], prefix="scout", SeriesInstanceUID="1.6", ImageOrientationPatient=[0, 1, 0, 0, 0, -1]
    )
    save_series(tmp_path / "xray", [0, 1], Modality="DX", ImageOrientationPatient=AXIAL)
    report = dicom(SOPClassUID=uid.ComprehensiveSRStorage)
    del report.Rows, report.Columns, report.PixelData
    save(tmp_path / "p1" / "ct" / "report.dcm", report)
    save(tmp_path / "p1" / "mask.dcm", dicom(SOPClassUID=uid.SegmentationStorage))
    strays = ["DICOMDIR", ".DS_Store", "._a.png", "labels.csv", "notes.txt", "p1/a.mrk.json"]
    for name in [*strays, "broken.png", "broken.nii.gz"]:
        (tmp_path / name).write_text("stray")
    (tmp_path / "p1" / "loop").symlink_to(tmp_path)

    assert sizes(tmp_path) == {
        "broken.nii.gz": 1,
        "broken.png": 1,
        "p1/ct": 3,
        "p2/1.5": 2,
        "p2/1.6": 4,
        "p2/scout0": 1,
        "xray/s0": 1,
        "xray/s1": 1,
    }
    skipped = dict(discover_images(tmp_path).skipped)
    assert set(skipped) == {*strays, "p1/ct/report.dcm", "p1/mask.dcm", "p1/loop"}
    assert "SR" in skipped["p1/ct/report.dcm"]


def test_the_root_may_be_a_series_or_a_file(tmp_path):
    folder = save_series(tmp_path / "head", [0, 1, 2])
    assert sizes(folder) == {"head": 3}
    assert sizes(folder / "s1") == {"s1": 1}
    Image.new("L", (4, 3)).save(folder / "preview.jpg")
    assert read_geometry(folder).shape == (7, 5, 3)


def test_a_folder_of_two_series_is_not_one_image(tmp_path):
    save_series(tmp_path, [0, 1], prefix="a", SeriesInstanceUID="1.5")
    save_series(tmp_path, [0, 1], prefix="b", SeriesInstanceUID="1.6")
    with pytest.raises(InputError, match=r"2 images \(1.5, 1.6\)"):
        read_geometry(tmp_path)


def test_detached_pixels_belong_to_their_header(tmp_path):
    for name in ("a.mhd", "b.nhdr", "c.hdr"):
        sitk.WriteImage(sitk.GetImageFromArray(ramp()), tmp_path / name)
    found = discover_images(tmp_path)
    assert [[path.name for path in image.paths] for image in found.images] == [
        ["a.mhd", "a.raw"],
        ["b.nhdr", "b.raw"],
        ["c.hdr", "c.img"],
    ]
    assert found.skipped == []
    assert [read_geometry(image).shape for image in found.images] == [(7, 5)] * 3


def test_a_name_that_is_not_utf8(tmp_path):
    try:
        Image.new("L", (4, 3)).save(tmp_path / os.fsdecode(b"sch\xe4del.png"))
    except (OSError, UnicodeError):
        pytest.skip("the file system takes only Unicode names")
    assert read_geometry(discover_images(tmp_path).images[0]).shape == (4, 3)


def test_a_missing_root(tmp_path):
    with pytest.raises(InputError, match="nowhere"):
        discover_images(tmp_path / "nowhere")
