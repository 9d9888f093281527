"""Each format, in the forms that its producers write."""

import pytest
from numpy.testing import assert_allclose

from crowsight.core.boxes import ANY_CLASS, Ignore
from crowsight.core.errors import CrowsightError
from crowsight.formats.assemble import require_pixels
from crowsight.formats.load import load_dataset

CAR = "0 0.2 0.4 0.2 0.4\n"
BOX = "<bndbox><xmin>11</xmin><ymin>11</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
VOC = f"<annotation><filename>a.jpg</filename><object><name>car</name>{BOX}</object></annotation>"
REGION = {"x": 10, "y": 20, "width": 20, "height": 40, "rectanglelabels": ["car"]}
ONE_CAR = {
    "coco": {
        "labels.json": {
            "images": [{"id": "x", "file_name": "C:\\old\\A.JPG"}],
            "annotations": [{"image_id": "x", "category_id": "0", "bbox": ["10", 10, 20, 20]}],
            "categories": [{"id": 0, "name": "car"}],
        }
    },
    "voc": {"Annotations/a.XML": VOC},
    "yolo": {"labels/a.TXT": CAR, "classes.txt": "car\n"},
    "yolo-csv": {"labels/a.txt": CAR, "classes.txt": "car\n", "list.csv": "image,text\na.jpg,a.txt\n"},
    "visdrone": {"annotations/a.txt": "10,10,20,20,1,4,0,0,\n"},
    "dota": {"labelTxt/a.txt": "imagesource:GF\ngsd:null\n20 10 30 20 20 30 10 20 car\n"},
    "csv": {"boxes.CSV": "image_path,xmin,ymin,xmax,ymax,label\na.jpg,10,10,30,30,car\n"},
    "cvat": {
        "annotations.xml": '<annotations>\n<image name="a.jpg" width="100" height="50">'
        '<box label="car" xtl="10" ytl="10" xbr="30" ybr="30"/><points label="car" points="1,1"/></image></annotations>'
    },
    "label-studio": {
        "export.json": [
            {"data": {"image": "/data/upload/1/0a1b2c3d-a.jpg"}, "annotations": [{"result": [{"value": REGION}]}]},
            {"data": {"image": "unlabelled.jpg"}, "annotations": []},
        ]
    },
    "labelme": {"a.json": {"shapes": [{"label": "car", "points": [[30, 10], [10, 30]]}], "imagePath": "..\\old.jpg"}},
}


def named_boxes(dataset):
    boxes = dataset.boxes
    return [(boxes.names[label], box) for label, box in zip(boxes.labels, boxes.xyxy.round(3).tolist(), strict=True)]


@pytest.mark.parametrize("as_windows_saves", [False, True])
@pytest.mark.parametrize("format", ONE_CAR)
def test_every_format_gives_the_same_box(folder, format, as_windows_saves):
    root = folder({**ONE_CAR[format], "images/a.jpg": None, "README.txt": "Cars.\n", "images/._a.jpg": b"junk"})
    for name in ONE_CAR[format] if as_windows_saves else ():
        (root / name).write_bytes(b"\xef\xbb\xbf" + (root / name).read_bytes().replace(b"\n", b"\r\n\r\n"))
    dataset = load_dataset(root)
    assert (dataset.format, named_boxes(dataset)) == (format, [("car", [10, 10, 30, 30])])
    assert [(frame.path, frame.width, frame.height) for frame in dataset.frames] == [(root / "images/a.jpg", 100, 50)]
    assert dataset.frames[0].label_file.is_file() and dataset.boxes.columns["row"][0] >= 1


@pytest.mark.parametrize(
    "row",
    ["0\t0.2\t0.4\t0.2\t0.4", "0;0,2;0,4;0,2;0,4;", "0 0,2 0,4 0,2 0,4", "0, .2, .4, .2, .4,", "0 .1 .2 .3 .2 .3 .6"],
)
def test_spellings_of_a_yolo_row(folder, row):
    assert named_boxes(load_dataset(folder({"a.jpg": None, "a.txt": row}))) == [("0", [10, 10, 30, 30])]


@pytest.mark.parametrize(
    "table",
    [
        "Survey of May\n\nFile Name;Class;X Min;Y Min;X Max;Y Max\na.jpg;car;10,0;10;30;30\n;;;;;\n",
        "filename\twidth\theight\tclass\txmin\tymin\txmax\tymax\na.jpg\t100\t50\tcar\t10\t10\t30\t30",
        "image,x1,y1,x2,y2,width,height,label\na.jpg,10,10,30,30,20,20,car,,\n",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,car,0.1,0.3,0.2,0.6\n",
        "a.jpg,10,10,30,30,car\n",
    ],
)
def test_spellings_of_a_csv(folder, table):
    dataset = load_dataset(folder({"a.jpg": None, "boxes.csv": table}))
    assert named_boxes(dataset) == [("car", [10, 10, 30, 30])] and dataset.sizes.tolist() == [[100, 50]]


def test_roboflow_coco_loses_its_project_category(folder, coco):
    categories = [{"id": 0, "name": "car", "supercategory": "none"}, {"id": 3, "name": "car", "supercategory": "car"}]
    labels = coco("a.jpg") | {"categories": categories}
    root = folder({f"{split}/_annotations.coco.json": labels for split in ("train", "valid")})
    dataset = load_dataset(root)
    assert (dataset.names, dataset.category_ids, dataset.splits) == (("car",), (3,), ("train", "val"))


def test_seadronessee_has_regions_and_one_name_for_each_fact(folder, coco):
    labels = coco("1.jpg", "2.jpg", category_id=7)
    labels["categories"].insert(0, {"id": 7, "name": "ignored region", "supercategory": "ignored"})
    labels["images"][0] |= {"source": {"video": "v", "frame_no": 5}, "meta": {"height_above_takeoff(meter)": 9.5}}
    labels["images"][1] |= {"meta": {"altitude": 80, "gimbal_pitch": 90, "speed": -1, "xspeed": -1}}
    dataset = load_dataset(folder({"instances_val.json": labels}))
    assert dataset.names == ("car",) and dataset.boxes.labels.tolist() == [ANY_CLASS] * 2
    assert dataset.boxes.ignore.tolist() == [Ignore.REGION] * 2
    assert [frame.meta for frame in dataset.frames] == [
        {"video": "v", "frame_number": 5, "altitude": 9.5},
        {"altitude": 80, "gimbal_pitch": 90},
    ]


def test_voc_reads_no_parts_and_keeps_what_is_ignored(folder):
    objects = (
        f"<object><part><name>head</name>{BOX}</part><name>person</name><difficult>1</difficult>{BOX}</object>"
        f"<object><name>DontCare</name>{BOX}</object>"
    )
    boxes = load_dataset(folder({"a.xml": f"<annotation>{objects}</annotation>"})).boxes
    assert (boxes.names, boxes.labels.tolist()) == (("person",), [0, ANY_CLASS])
    assert boxes.ignore.tolist() == [Ignore.DIFFICULT, Ignore.REGION]


def test_visdrone_regions_crowds_and_others(folder):
    dataset = load_dataset(folder({"annotations/1.txt": "1,1,5,5,0,0,0,0\n1,1,5,5,0,11,0,0\n\n1,1,5,0,0,4,1,2\n"}))
    assert dataset.boxes.labels.tolist() == [ANY_CLASS, 3]
    assert dataset.boxes.ignore.tolist() == [Ignore.REGION, Ignore.CROWD]
    assert dataset.boxes.columns["row"].tolist() == [1, 4] and "others" in dataset.notes[0]


@pytest.mark.parametrize(
    ("place", "name", "version", "classes"),
    [
        ("labelTxt", "ship", "1.0", 15),
        ("labelTxt-v1.5/DOTA-v1.5_val", "ship", "1.5", 16),
        ("labelTxt", "container-crane", "1.5", 16),
        ("labelTxt", "helipad", "2.0", 18),
        ("labelTxt", "seal", "1.0", 1),
    ],
)
def test_dota_version(folder, place, name, version, classes):
    dataset = load_dataset(folder({f"{place}/P1.txt": f"0 0 9 0 9 9 0 9 {name} 1"}))
    assert (dataset.version, len(dataset.names), dataset.boxes.ignore[0]) == (version, classes, Ignore.DIFFICULT)


def test_yolo_without_images_gives_counts_but_no_pixels(folder):
    dataset = load_dataset(folder({"labels/1.txt": CAR}))
    assert len(dataset.boxes) == 1
    with pytest.raises(CrowsightError, match="fractions"):
        require_pixels(dataset)


def test_yolo_keypoints_are_no_polygon(folder):
    root = folder({"data.yaml": "names: [no]\nkpt_shape: [1, 2]", "a.jpg": None, "a.txt": CAR.strip() + " .9 .9"})
    assert named_boxes(load_dataset(root)) == [("no", [10, 10, 30, 30])]


def test_cvat_video_and_turned_shapes(folder):
    box = 'xtl="10" ytl="20" xbr="50" ybr="30"'
    track = (
        f'<track label="car"><box frame="2" {box} rotation="90"/><box frame="3" outside="1" {box}/>'
        '<ellipse frame="2" cx="20" cy="20" rx="10" ry="5"/><polygon frame="2" points="1,2;9,3;4,8"/></track>'
    )
    dataset = load_dataset(folder({"a.xml": f"<annotations>{track}</annotations>", "images/frame_000002.PNG": None}))
    assert [(frame.file_name, frame.meta["frame_number"]) for frame in dataset.frames] == [("frame_000002.PNG", 2)]
    assert_allclose(dataset.boxes.xyxy, [[25, 5, 35, 45], [10, 15, 30, 25], [1, 2, 9, 8]])


def test_label_studio_min_turns_about_the_top_left_corner(folder):
    region = REGION | {"x": 50, "rotation": 90, "original_width": 100, "original_height": 50}
    tasks = [{"image": "/data/local-files/?d=set/a%20b.jpg", "label": [region], "annotation_id": 1}]
    dataset = load_dataset(folder({"export.json": tasks}))
    assert (dataset.frames[0].file_name, named_boxes(dataset)) == ("a b.jpg", [("car", [30, 10, 50, 30])])


def test_labelme_circles_and_points(folder):
    shapes = [
        {"label": "tank", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"label": "tank", "shape_type": "point", "points": [[1, 1]]},
    ]
    dataset = load_dataset(folder({"a.json": {"shapes": shapes}, "settings.json": {}}))
    assert named_boxes(dataset) == [("tank", [15, 15, 25, 25])] and "1 point" in dataset.notes[0]


def test_coco_batches_are_never_cut_inside_an_annotation(folder, coco, monkeypatch):
    monkeypatch.setattr("crowsight.formats.coco.annotations._BATCH_BYTES", 7)
    labels = coco(*(f"{index}.jpg" for index in range(20)), text="}, {" * 9, attributes=[{"a": 1}, {"b": 2}] * 9)
    dataset = load_dataset(folder({"a.json": labels}))
    assert dataset.boxes.columns["row"].tolist() == list(range(1, 21)) and dataset.frame_index.tolist() == [*range(20)]
