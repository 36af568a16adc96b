import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from serving import Schema, read, stream
from serving.dataset import read_paired_labels
from serving.io.writers import write_labels


def test_image_loader_reads_directory_with_class_subdirectories(tmp_path):
    names = ["cat/2.png", "cat/10.tif", "dog/1.PNG"]
    images = np.random.default_rng(0).integers(0, 60_000, (3, 6, 4), np.uint16)
    for name, image in zip(names, images, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(name)
    (tmp_path / "notes.txt").touch()
    (tmp_path / "cat/._2.png").touch()
    data = read(tmp_path)
    assert_array_equal(data.points, images.reshape(3, 24))
    assert (list(data.ids), list(data.labels)) == (names, ["cat", "cat", "dog"])
    assert "ignored notes.txt" in data.summary
    write_labels("y.csv", [1, 0, 0], ids=names[::-1])
    assert "subdirectories" in data.truth_note == read_paired_labels("y.csv", ".")[2]
    assert read(tmp_path, label_column="none").labels is None
    (tmp_path / "dog/2.png").write_text("broken")
    with pytest.raises(ValueError, match=r"dog/2\.png cannot be read"):
        read(tmp_path)


def test_image_loader_keeps_color_across_sizes_and_modes(tmp_path):
    Image.new("L", (5, 9), 100).save("a.bmp")
    Image.new("RGB", (8, 6), (255, 0, 9)).save("b.png")
    Image.new("I;16", (8, 6), 60_000).save("c.png")
    with pytest.raises(ValueError, match=r"b.png is 6 x 8, but a.bmp is 9 x 5.*--image-size"):
        read(tmp_path)
    data = read(tmp_path, image_size=(3, 4))
    assert_allclose(data.points, np.tile([[100] * 3, [255, 0, 9], [60_000] * 3], 12), rtol=1e-5)
    assert_allclose(next(stream(tmp_path, data.schema, 36)).points, data.points, rtol=1e-5)
    gray = next(stream(tmp_path, Schema(image_shape=(3, 4), resize=True), 12)).points
    assert_allclose(gray[:, 0], [100, 0.299 * 255 + 0.114 * 9, 60_000], rtol=1e-5)
    data = read(tmp_path, features="scattering")
    assert_array_equal(next(stream(tmp_path, data.schema, 3472)).points, data.points)


def test_streamed_images_join_true_labels_by_name(tmp_path):
    for name in ("a.png", "b.png"):
        Image.new("L", (2, 2), 7).save(name)
    (tmp_path / "y.csv").write_text("file,label\nb.png,1\na.png,0\n")
    assert next(stream(tmp_path, Schema(), 4, truth="y.csv")).labels.tolist() == [0, 1]


def test_image_loader_reads_single_webp_file():
    Image.new("RGB", (3, 2), (7, 8, 9)).save("a.webp", lossless=True)
    assert read("a.webp").points.tolist() == [[7, 8, 9] * 6]


def test_image_loader_follows_links_but_not_cycles(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("L", (2, 2), 7).save("a/1.png")
    (tmp_path / "a/parent").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert read(tmp_path).ids.tolist() == ["a/1.png", "b/1.png"]
