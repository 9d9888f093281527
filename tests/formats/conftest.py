import json

import pytest
from PIL import Image


@pytest.fixture
def folder(tmp_path):
    """Make a dataset's folder: None is a 100 x 50 image, a dict or list is JSON, and anything else is the content."""

    def make(files):
        root = tmp_path / "my data é"
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                Image.new("RGB", (100, 50)).save(path)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return root

    return make


@pytest.fixture
def coco():
    """Make a COCO document with one car in each of the named images; keywords change that annotation."""

    def make(*images, **changes):
        return {
            "images": [{"id": id, "file_name": name, "width": 100, "height": 50} for id, name in enumerate(images)],
            "annotations": [
                {"id": id, "image_id": id, "category_id": 3, "bbox": [10, 10, 20, 20], **changes}
                for id in range(len(images))
            ],
            "categories": [{"id": 3, "name": "car"}],
        }

    return make
