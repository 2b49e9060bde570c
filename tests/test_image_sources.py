import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import torch
import torchvision
import toys
from PIL import Image

import hypcbm_nb as hc

ARRAYS, CODES = toys.pixels(3)
LABELS = [toys.CLASSES[code] for code in CODES]


def assert_holds(data, arrays=ARRAYS, labels=LABELS):
    found = sorted((np.asarray(image).tobytes(), label) for image, label in zip(data, data.labels, strict=True))
    assert found == sorted((array.tobytes(), label) for array, label in zip(arrays, labels, strict=True))


def put(root, *names):
    for name, array in zip(names, ARRAYS, strict=False):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(root / name, "png")


def test_arrays_tensors_and_data_sets(tmp_path):
    tensors = torch.tensor(ARRAYS).permute(0, 3, 1, 2) / 255
    for source in (ARRAYS, tensors, list(map(Image.fromarray, ARRAYS))):
        assert_holds(hc.load_images(source, LABELS))
    assert_holds(hc.load_images(torch.utils.data.TensorDataset(tensors, torch.tensor(CODES))), labels=CODES)
    folder = torchvision.datasets.ImageFolder(toys.write_folder(tmp_path, toys.images(3)))
    assert_holds(hc.load_images(folder))
    assert hc.load_images(torch.utils.data.Subset(folder, [0, 11])).labels.tolist() == ["car", "truck"]
    with pytest.raises(ValueError, match="without normalisation"):
        hc.load_images(tensors * 4 - 2, LABELS)


def test_a_hugging_face_data_set_and_its_parquet(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=toys.CLASSES)})
    columns = {"image": list(map(Image.fromarray, ARRAYS)), "label": CODES.tolist()}
    source = datasets.Dataset.from_dict(columns, features)
    source.to_parquet(tmp_path / "train.parquet")
    assert_holds(hc.load_images(source))
    assert_holds(hc.load_images(tmp_path))


def test_parquet_shards_keep_their_split_and_load_lazily(tmp_path):
    def png(array):
        buffer = io.BytesIO()
        Image.fromarray(array).save(buffer, "png")
        return {"bytes": buffer.getvalue(), "path": "x"}

    names = {"huggingface": json.dumps({"info": {"features": {"label": {"names": toys.CLASSES}}}})}
    for split, rows in {"train": slice(8), "test": slice(8, None)}.items():
        table = pa.table({"img": list(map(png, ARRAYS[rows])), "label": CODES[rows]}).replace_schema_metadata(names)
        pq.write_table(table, tmp_path / f"{split}-00000.parquet", row_group_size=3)
    train, test = hc.load_images(tmp_path).split()
    assert_holds(train, ARRAYS[:8], LABELS[:8])
    (tmp_path / "test-00000.parquet").unlink()
    with pytest.raises(hc.UnreadableImageError, match="test-00000"):
        test[0]


def test_split_folders_and_duplicates_across_them(tmp_path):
    put(tmp_path, "train/Sea_Lion/a.png", "train/train/b.png", "val/sea lion/c.png", "val/train/d.png")
    (tmp_path / "val/train/copy.png").write_bytes((tmp_path / "train/train/b.png").read_bytes())
    with pytest.warns(hc.HypCBMWarning, match="Left out 1 test images that are copies"):
        train, test = hc.load_images(tmp_path).split()
    assert train.classes == test.classes == ["Sea_Lion", "train"] and (len(train), len(test)) == (2, 2)


def test_a_split_is_stratified_seeded_and_keeps_groups_whole():
    data = toys.images(20)
    train, test = data.split(0.25, seed=3)
    assert np.unique(test.labels, return_counts=True)[1].tolist() == [5] * 4
    assert test.names == data.split(0.25, seed=3)[1].names != data.split(0.25, seed=4)[1].names
    assert sorted(train.names + test.names) == sorted(data.names)
    train, test = hc.load_images(data, groups=np.arange(80) // 5).split(0.25)
    assert set(train.groups).isdisjoint(test.groups) and 10 <= len(test) <= 30


def test_a_missing_or_empty_folder_says_what_to_give(tmp_path):
    with pytest.raises(FileNotFoundError, match="one folder per class"):
        hc.load_images(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no readable images"):
        hc.load_images(tmp_path)


@pytest.fixture
def any_checksum(monkeypatch):
    """Miniature copies cannot have the published checksums."""
    for module in (torchvision.datasets.cifar, torchvision.datasets.flowers102):
        monkeypatch.setattr(module, "check_integrity", lambda *arguments: True)


@pytest.mark.parametrize("name", ["CIFAR-10", "CIFAR-100"])
def test_cifar(tmp_path, any_checksum, name):
    kind = getattr(torchvision.datasets, name.replace("-", ""))
    folder, arrays = (
        tmp_path / kind.base_folder,
        np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype="u1"),
    )
    folder.mkdir()
    batches = [file for file, _ in kind.train_list + kind.test_list]
    for row, file in enumerate(batches):
        key = "labels" if name == "CIFAR-10" else "fine_labels"
        (folder / file).write_bytes(pickle.dumps({"data": arrays[row].transpose(2, 0, 1).reshape(1, -1), key: [row]}))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: list("abcdef")}))
    data = hc.load_images(name, root=tmp_path)
    assert_holds(data, arrays[: len(batches)], "abcdef"[: len(batches)])
    assert len(data.split()[1]) == 1


def test_cifar_100_c(tmp_path):
    np.save(tmp_path / "fog.npy", ARRAYS[:10])
    np.save(tmp_path / "labels.npy", [0, 99] * 5)
    assert_holds(
        hc.load_images("CIFAR-100-C", root=tmp_path, corruption="fog", severity=3), ARRAYS[4:6], ["apple", "worm"]
    )


@pytest.mark.parametrize(("name", "folder"), [("imagenette", "imagenette2-320"), ("ImageNet", ".")])
def test_imagenet_layouts(tmp_path, name, folder):
    put(tmp_path / folder, "train/n01440764/a.JPEG", "train/n03445777/b.JPEG", "val/n01440764/c.JPEG")
    assert_holds(hc.load_images(name, root=tmp_path), ARRAYS[:3], ["tench", "golf ball", "tench"])


def test_flowers_102(tmp_path, any_checksum):
    folder = tmp_path / "flowers-102"
    put(folder, *(f"jpg/image_{n:05}.jpg" for n in range(1, 7)))
    scipy.io.savemat(folder / "setid.mat", {"trnid": [1, 2], "valid": [3, 4], "tstid": [5, 6]})
    scipy.io.savemat(folder / "imagelabels.mat", {"labels": [1, 102] * 3})
    test = hc.load_images("Flowers-102", root=tmp_path).split()[1]
    assert_holds(test, ARRAYS[4:6], ["pink primrose", "blackberry lily"])


def test_sun397(tmp_path):
    put(tmp_path / "SUN397", "a/abbey/sun_a.jpg", "c/church/indoor/sun_b.jpg")
    (tmp_path / "SUN397/ClassName.txt").write_text("/a/abbey\n/c/church/indoor\n")
    assert_holds(hc.load_images("SUN397", root=tmp_path), ARRAYS[:2], ["abbey", "church/indoor"])


def test_cub_200(tmp_path):
    put(tmp_path / "CUB_200_2011/images", "001.Sora/a.jpg", "002.Ovenbird/b.jpg")
    (tmp_path / "CUB_200_2011/images.txt").write_text("1 001.Sora/a.jpg\n2 002.Ovenbird/b.jpg\n")
    (tmp_path / "CUB_200_2011/train_test_split.txt").write_text("1 0\n2 1\n")
    assert_holds(hc.load_images("CUB-200", root=tmp_path).split()[1], ARRAYS[:1], ["001.Sora"])


def test_ham10000(tmp_path):
    with pytest.raises(FileNotFoundError, match="Download HAM10000"):
        hc.load_images("HAM10000", root=tmp_path)
    put(tmp_path, "part_1/ISIC_1.jpg", "part_2/ISIC_2.jpg")
    (tmp_path / "HAM10000_metadata.csv").write_text("lesion_id,image_id,dx\nH1,ISIC_1,mel\nH2,ISIC_2,df\n")
    data = hc.load_images("HAM10000", root=tmp_path)
    assert_holds(data, ARRAYS[:2], ["melanoma", "dermatofibroma"])
    assert data.groups.tolist() == ["H1", "H2"]
