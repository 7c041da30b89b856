import pytest

from monai_pacer import InputError
from monai_pacer.io.matching import ImageIndex

INDEX = ImageIndex(
    ["train/001.png", "a/x.dcm", "b/x.dcm", "head.nii.gz", "é.png", "1.2.3", "y.png", "y.jpg", "a/y.png"]
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("001.png", "train/001.png"),
        ("train/001", "train/001.png"),
        ("1", "train/001.png"),
        ("C:\\study\\train\\001.PNG", "train/001.png"),
        ("./a/x", "a/x.dcm"),
        ("\uff48ead", "head.nii.gz"),
        ("head", "head.nii.gz"),
        ("e\u0301.png", "é.png"),
        ("1.2.3/", "1.2.3"),
        ("y.png", "y.png"),
        ("/data/a/y.png", "a/y.png"),
    ],
)
def test_resolves_an_unambiguous_name(name, expected):
    assert INDEX.resolve(name) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.dcm", "could mean 2 images"),
        ("y", "could mean 2 images"),
        ("test/001.png", "no image.*'train/001.png'"),
        ("1.2", "no image"),
        ("", "no image"),
    ],
)
def test_refuses_the_rest(name, message):
    with pytest.raises(InputError, match=f"^line 3: .*{message}"):
        INDEX.resolve(name, "line 3")


@pytest.mark.parametrize("name", ["left/a", "/data/left/a", "LEFT/A"])
def test_the_match_with_the_most_folders_wins(name):
    assert ImageIndex(["a", "left/a.dcm"]).resolve(name) == "left/a.dcm"
