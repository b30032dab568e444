"""Raw bytes, serialized tensors, sparse values, whole files and images."""

import io

import fsspec
import numpy as np
import pytest
from PIL import Image
from support import exact
from wire_format import field, varint

import ingest
from ingest import InvalidArgumentError


def test_decode_raw_adds_an_axis():
    assert exact(ingest.decode_raw(b"\1\0\0\2", "int16")) == exact(np.int16([1, 512]))
    assert exact(ingest.decode_raw(b"\1\0", "uint16", little_endian=False)) == exact(
        np.uint16([256])
    )
    strings = np.array([[b"\1"], [b"\2\3\4"]], object)
    assert ingest.decode_raw(strings, "uint8", fixed_length=2).tolist() == [[[1, 0]], [[2, 3]]]
    assert ingest.decode_raw([b"a\0", b"b\0"], "uint8").tolist() == [[97, 0], [98, 0]]
    assert ingest.decode_raw(b"a", "uint8").flags.writeable


@pytest.mark.parametrize(
    ("strings", "dtype", "message"),
    [
        (b"abc", "int16", "whole number"),
        ([b"a", b"bc"], "uint8", "lengths 1 and 2"),
        (b"a", "string", "numeric"),
        ([1], "uint8", "must be bytes"),
    ],
)
def test_decode_raw_refuses(strings, dtype, message):
    with pytest.raises(InvalidArgumentError, match=message):
        ingest.decode_raw(strings, dtype)


def test_tensors_have_tensorflows_bytes():
    assert ingest.serialize_tensor([1, 2]).hex() == "080312041202080222080100000002000000"
    assert ingest.serialize_tensor(1.5).hex() == "0801120022040000c03f"
    assert ingest.serialize_tensor(np.array([1, 2], ">i4")) == ingest.serialize_tensor([1, 2])


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6, dtype=np.uint64).reshape(2, 3).T,
        np.float16(2),
        np.zeros((0, 3), bool),
        np.array([[b"a\0", b""]], object),
        b"scalar",
    ],
)
def test_a_tensor_comes_back(value):
    dtype = getattr(value, "dtype", "string")
    assert exact(ingest.parse_tensor(ingest.serialize_tensor(value), dtype)) == exact(value)


def int64_tensor(size, rest=b""):
    return b"\x08\x09" + field(2, field(2, b"\x08" + varint(size))) + rest


def test_listed_values_fill_the_shape():
    assert ingest.parse_tensor(int64_tensor(4, field(10, b"\1\2")), "int64").tolist() == [
        1,
        2,
        2,
        2,
    ]
    assert ingest.parse_tensor(int64_tensor(2), "int64").tolist() == [0, 0]


@pytest.mark.parametrize(
    ("serialized", "message"),
    [
        (int64_tensor(1, field(10, b"\1\2")), "holds 1 values, but it lists 2"),
        (int64_tensor(2, field(4, bytes(8))), "malformed"),
        (int64_tensor(2**50), "over the limit"),
        (int64_tensor(-1), "no definite shape"),
        (bytes.fromhex("0801120022040000c03f"), "of int64, but found float32"),
        (b"\xff", "not a serialized tensor"),
        ([b""], "must be bytes"),
    ],
)
def test_parse_tensor_refuses(serialized, message):
    with pytest.raises(InvalidArgumentError, match=message):
        ingest.parse_tensor(serialized, "int64")


def test_to_dense():
    sparse = ingest.SparseTensor([[1, 1], [0, 0]], [b"b", b"a"], [2, 2])
    assert ingest.to_dense(sparse, "-").tolist() == [[b"a", b"-"], [b"-", b"b"]]
    with pytest.raises(InvalidArgumentError, match=r"\[1\] comes more than once"):
        ingest.to_dense(ingest.SparseTensor([[1], [0], [1]], [1, 2, 3], [2]))
    with pytest.raises(InvalidArgumentError, match="outside"):
        ingest.to_dense(ingest.SparseTensor([[2]], [1], [2]))


@pytest.mark.parametrize(
    ("places", "size", "dense"), [([0, 1], 2, [5, 6]), ([1, 0], 2, [6, 5]), ([0, 1], 3, [5, 6, 0])]
)
def test_a_sparse_vector_becomes_a_new_array(places, size, dense):
    sparse = ingest.SparseTensor(places, [5, 6], [size])
    assert ingest.to_dense(sparse).tolist() == dense
    assert not np.shares_memory(ingest.to_dense(sparse), sparse.values)


@pytest.mark.parametrize("size", [0, 10, 3_000_000])
def test_read_file_takes_paths_and_urls(tmp_path, size):
    content = b"\x1f\x8b"[:size] + np.random.default_rng(0).bytes(size)
    for name in str(tmp_path / "a[1]"), f"memory://{tmp_path.name}/a":
        filesystem, path = fsspec.url_to_fs(name)
        filesystem.pipe_file(path, content)
        assert ingest.read_file(name.encode()) == content
        filesystem.rm_file(path)
        with pytest.raises(ingest.NotFoundError):
            ingest.read_file(name)


PIXELS = np.random.default_rng(0).integers(256, size=(9, 17, 4), dtype=np.uint8)


def encoded(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_png_channels_and_depths():
    rgba, grey = encoded(PIXELS, "PNG"), encoded(PIXELS[..., 0], "PNG")
    assert exact(ingest.decode_png(rgba)) == exact(PIXELS)
    assert exact(ingest.decode_png(rgba, 3)) == exact(PIXELS[..., :3])
    assert exact(ingest.decode_png(grey)) == exact(PIXELS[..., :1])
    assert exact(ingest.decode_image(grey, 3)) == exact(PIXELS[..., [0, 0, 0]])
    assert exact(ingest.decode_png(rgba, dtype="uint16")) == exact(PIXELS * np.uint16(257))
    assert np.allclose(ingest.decode_image(rgba, dtype="float32") * 255, PIXELS)
    deep = PIXELS[..., 0] * np.uint16(256) + PIXELS[..., 1]
    assert exact(ingest.decode_png(encoded(deep, "PNG"), dtype="uint16")) == exact(deep[..., None])
    assert exact(ingest.decode_png(encoded(deep, "PNG"))) == exact(PIXELS[..., :1])
    assert ingest.decode_png(rgba).flags.writeable


@pytest.mark.parametrize(("ratio", "shape"), [(1, (9, 17)), (2, (5, 9)), (8, (2, 3))])
def test_jpeg_is_reduced(ratio, shape):
    jpeg = encoded(np.full((9, 17, 3), [200, 100, 50], np.uint8), "JPEG", quality=100)
    image = ingest.decode_jpeg(jpeg, ratio=ratio)
    assert image.shape == (*shape, 3) and np.allclose(image, [200, 100, 50], atol=2)
    assert ingest.decode_jpeg(jpeg, 1, ratio).shape == (*shape, 1)


def test_a_gif_has_frames():
    red, blue = (np.full((2, 3, 3), colour, np.uint8) for colour in ([255, 0, 0], [0, 0, 255]))
    gif = encoded(red, "GIF", save_all=True, append_images=[Image.fromarray(blue)])
    assert exact(ingest.decode_image(gif)) == exact(np.stack([red, blue]))
    assert exact(ingest.decode_image(gif, expand_animations=False)) == exact(red)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"no image",
        encoded(PIXELS, "TIFF"),
        encoded(PIXELS, "PNG")[:200],
        encoded(PIXELS[..., :3], "JPEG")[:-30],
    ],
    ids=["empty", "text", "TIFF", "cut PNG", "cut JPEG"],
)
def test_a_bad_image_is_an_error(content):
    with pytest.raises(InvalidArgumentError, match="cannot decode the image"):
        ingest.decode_image(content)
