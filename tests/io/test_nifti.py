import tracemalloc

import nibabel
import numpy as np
import pytest

from monai_pacer import InputError
from monai_pacer.io.images import read_geometry, read_image

VOXELS = np.arange(7 * 5 * 3, dtype=np.int16).reshape(7, 5, 3)
AFFINE = np.array([[0, -0.8, 0, 4], [0.3, 0, 1.6, -6], [0.4, 0, -1.2, 9], [0, 0, 0, 1]])


def save(path, voxels=VOXELS, affine=AFFINE, **fields):
    """Write a NIfTI-1 file, then set header fields without nibabel's repairs."""
    nibabel.save(nibabel.Nifti1Image(voxels, affine), path)
    if fields:
        data = path.read_bytes()
        header = nibabel.Nifti1Header(data[:348], check=False)
        for name, value in fields.items():
            header[name] = value
        path.write_bytes(header.binaryblock + data[348:])
    return path


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "name"),
    [(nibabel.Nifti1Image, "a.nii.gz"), (nibabel.Nifti2Image, "a.nii"), (nibabel.Nifti1Pair, "a.hdr")],
)
def test_versions_and_byte_orders(tmp_path, order, kind, name):
    nibabel.save(kind(VOXELS[..., None], AFFINE, kind.header_class(endianness=order)), tmp_path / name)
    pixels, geometry = read_image(tmp_path / name)
    np.testing.assert_array_equal(pixels, VOXELS)
    np.testing.assert_allclose(geometry.affine, AFFINE, atol=1e-6)
    np.testing.assert_allclose(geometry.exchange_affine, AFFINE, atol=1e-5)
    assert geometry.has_world


@pytest.mark.parametrize("handedness", [1, -1])
def test_qform(tmp_path, handedness):
    affine = AFFINE * [1, 1, handedness, 1]
    geometry = read_geometry(save(tmp_path / "a.nii", affine=affine, sform_code=0, qform_code=1, srow_x=0))
    np.testing.assert_allclose(geometry.affine, affine, atol=1e-5)


def test_scaling(tmp_path):
    pixels, _ = read_image(save(tmp_path / "a.nii", scl_slope=-2, scl_inter=7))
    np.testing.assert_array_equal(pixels, 7 - 2 * VOXELS)


def test_a_sheared_plane_keeps_its_distances(tmp_path):
    affine = np.array([[0, 0, 1, 0], [0.5, 0.3, 0, 0], [0, 0.4, 0, 0], [0, 0, 0, 1]])
    geometry = read_geometry(save(tmp_path / "a.nii", VOXELS[..., :1], affine))
    assert np.linalg.norm(geometry.affine[:2, :2] @ [1, 1]) == pytest.approx(np.hypot(0.8, 0.4))


def test_a_stale_pixdim_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="sform disagrees"):
        geometry = read_geometry(save(tmp_path / "a.nii", pixdim=1))
    np.testing.assert_allclose(geometry.spacing, [0.5, 0.8, 2], rtol=1e-6)


@pytest.mark.parametrize("qform_code", [0, 1])
@pytest.mark.parametrize("step", [0, -1, np.inf])
def test_bad_pixdim(tmp_path, qform_code, step):
    fields = {"sform_code": 0, "qform_code": qform_code, "pixdim": [1, 0.5, 0.8, step, 0, 0, 0, 0]}
    with pytest.raises(InputError, match="no valid spacing"):
        read_geometry(save(tmp_path / "volume.nii", **fields))
    plane = read_geometry(save(tmp_path / "plane.nii", VOXELS[..., :1], **fields))
    np.testing.assert_allclose(plane.spacing, [0.5, 0.8], rtol=1e-6)


@pytest.mark.parametrize("cut", [3, 9, 60])
def test_truncated_gzip(tmp_path, cut):
    path = save(tmp_path / "a.nii.gz")
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(InputError, match=r"a\.nii\.gz"):
        read_image(path)


def test_time_series(tmp_path):
    with pytest.raises(InputError, match="7 x 5 x 3 x 2"):
        read_geometry(save(tmp_path / "a.nii", np.stack([VOXELS] * 2, axis=-1)))


def test_nan_becomes_the_darkest_value(tmp_path):
    voxels = np.array([[np.nan, -4, 1], [np.inf, 2, -np.inf]], np.float32)
    with pytest.warns(UserWarning, match="3 pixels"):
        assert read_image(save(tmp_path / "a.nii", voxels))[0].tolist() == [[-4, -4, 1], [2, 2, -4]]
    with pytest.raises(InputError, match="no finite"):
        read_image(save(tmp_path / "b.nii", voxels * np.nan))


def test_a_volume_is_held_once(tmp_path):
    path = save(tmp_path / "a.nii", np.zeros((256, 256, 256), np.uint8), scl_slope=2)
    tracemalloc.start()
    try:
        pixels, _ = read_image(path)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * pixels.nbytes
    finally:
        tracemalloc.stop()
