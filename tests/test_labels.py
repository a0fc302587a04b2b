"""The same two objects, in every format of labels."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from skyloupe.core.errors import InputError
from skyloupe.core.rectangles import separate, to_corners, to_numbers
from skyloupe.formats.labels.reader import read_labels
from tests.test_forms import UTM, true_lonlat

TRUTH = [("oil tank", (20, 10, 60, 50)), ("ship", (100, 60, 180, 80))]
CSV = "image_path;xmin;ymin;xmax;ymax;label\na.jpg;20;10;60;50;oil tank\na.jpg;100;60;180;80;ship"
YOLO = "0 0.2 0.3 0.2 0.4\n1 0.7 0.7 0.4 0.2\n"
DOTA = (
    "imagesource:GoogleEarth\r\ngsd:null\r\n20 10 60 10 60 50 20 50 oil_tank 0\r\n100 60 180 "
    "60 180 80 100 80 ship\r\n"
)


def coco(name="a.png", **changes):
    notes = [
        {"image_id": 7, "category_id": n, "bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": []}
        for n, (_, (x1, y1, x2, y2)) in enumerate(TRUTH)
    ]
    notes[1] |= changes
    categories = [{"id": 0, "name": "Oil_Tank"}, {"id": "1", "name": "ship"}]
    images = [{"id": 7, "file_name": name, "width": 200, "height": 100}]
    return json.dumps({"images": images, "categories": categories, "annotations": notes})


def voc(width=200):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    entry = f"<object><name>{{}}</name><bndbox>{edges}</bndbox></object>"
    objects = "".join(entry.format(name, *box) for name, box in TRUTH)
    size = f"<size><width>{width}</width><height>100</height></size>"
    return f"<annotation><filename>old name.jpg</filename>{size}{objects}</annotation>"


def geojson():
    features = [
        {
            "type": "Feature",
            "properties": {"Class": name},
            "geometry": shapely.geometry.mapping(
                shapely.transform(shapely.box(*box), true_lonlat, interleaved=False)
            ),
        }
        for name, box in [*TRUTH, ("far away", (900, 900, 950, 950))]
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def mask(mode, values):
    picture = Image.new(mode, (200, 100))
    for (_, (x1, y1, x2, y2)), value in zip(TRUTH, values, strict=True):
        ImageDraw.Draw(picture).rectangle((x1, y1, x2 - 1, y2 - 1), value)
    return picture


@pytest.fixture
def write(tmp_path, write_raster):
    def write_files(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_bytes(content.encode())
            elif name.endswith(".tif"):
                write_raster(np.full((3, 100, 200), 99, np.uint8), name, **UTM)
            else:
                (content or Image.new("RGB", (200, 100), "grey")).save(path)
        return tmp_path

    return write_files


@pytest.mark.parametrize(
    ("files", "entry"),
    [
        ({"a.png": None, "labels.json": "\ufeff" + coco()}, "labels.json"),
        (
            {"train/a.png": None, "val/a.png": None, "annotations/instances_train.json": coco()},
            "annotations/instances_train.json",
        ),
        (
            {
                "images/a.png": None,
                "x.json": coco(
                    "C:\\Users\\me\\A.PNG", segmentation=[[100, 60, 180, 60, 180, 80, 100, 80]]
                ),
            },
            "x.json",
        ),
        ({"images/a.jpg": None, "labelTxt/a.txt": DOTA}, "labelTxt"),
        (
            {
                "images/val/a.jpg": None,
                "labels/val/a.txt": YOLO,
                "README.txt": "Hello",
                "data.yaml": "names: [oil tank, ship]",
            },
            "data.yaml",
        ),
        (
            {"a.jpg": None, "a.txt": YOLO.replace(".", ","), "classes.txt": "oil tank\r\nship\r\n"},
            "a.txt",
        ),
        (
            {
                "a.jpg": None,
                "a.txt": "0 .1 .1 .3 .1 .3 .5 .1 .5\n1 .7 .7 .4 .2 0.98",
                "x.yml": "names: {0: oil tank, 1: ship}",
            },
            ".",
        ),
        ({"JPEGImages/a.jpg": None, "Annotations/a.xml": voc()}, "Annotations"),
        (
            {
                "images/a.jpg": None,
                "masks/a.png": mask("L", (1, 2)).convert("P"),
                "classes.txt": "background\noil tank\nship",
            },
            "masks",
        ),
        (
            {
                "a.jpg": None,
                "a_mask.png": mask("RGB", ("red", "blue")),
                "labelmap.txt": "# label:color\noil tank:255,0,0::\nship:0,0,255::",
            },
            "a_mask.png",
        ),
        ({"a.png": None, "x.json": coco(), "y.json": coco(segmentation=[[0] * 8])}, "y.json"),
        ({"a.png": None, "x.json": coco(bbox=[130, 30, 20, 80], attributes={"rotation": 90})}, "."),
        (
            {
                "a.png": None,
                "a.txt": YOLO.replace("\n", " .9 3\n"),
                "classes.txt": "0 oil tank\n1 ship",
            },
            ".",
        ),
        (
            {
                "a.png": None,
                "b.csv": "file;x;y;w;h;class\na;20,0;10;40;40;oil tank\na;100;60;80;20;ship",
            },
            "b.csv",
        ),
        (
            {
                "a.png": None,
                "SegmentationClass/a.png": mask("RGB", ("white", "gray")),
                "SegmentationObject/a.png": mask("L", (1, 2)),
                "labelmap.txt": "oil tank:255,255,255\nship:128,128,128",
            },
            ".",
        ),
        ({"ortho.tif": None, "things.geojson": geojson()}, "things.geojson"),
        (
            {
                "a.jpg": None,
                "b.csv": CSV,
            },
            "b.csv",
        ),
    ],
)
def test_each_format_as_a_file_or_as_its_folder(write, files, entry):
    folder = write(files)
    for source in (folder, folder / entry):
        (image,) = read_labels(source)
        image.labels.sort(key=lambda one: one.text)
        assert [one.text for one in image.labels] == [name for name, _ in TRUTH]
        assert np.allclose([one.box for one in image.labels], [box for _, box in TRUTH], atol=0.01)
        assert image.image.stem in ("a", "ortho") and "val/a.png" not in str(image.image)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x.json": coco(bbox=[1, 2, 0, 4])}, r"annotations\.1: its box has no area"),
        ({"x.json": coco(bbox=[1, 2, "wide", 4])}, r"annotations\.1\.bbox\.2"),
        ({"x.json": coco(bbox=[900, 2, 5, 4])}, r"annotations\.1: it lies outside"),
        ({"x.json": coco(category_id=9)}, "no category has the id 9"),
        ({"x.json": coco("gone.png")}, "image 7: there is no image gone.png"),
        ({"x.json": coco()[:-9]}, r"x\.json: .*line 1"),
        ({"a.txt": YOLO}, "line 1: class 0 has no name"),
        ({"a.txt": YOLO + "1 50 50 20 20", "classes.txt": "a\nb"}, "line 3: .*fractions"),
        ({"a.txt": DOTA + "1 2 3 ship"}, "line 5"),
        ({"a.txt": DOTA, "b.txt": DOTA}, "b.txt: there is no image b"),
        ({"a.xml": voc(400)}, "made for an image of 400 x 100"),
        ({"a.xml": voc().replace("<xmax>60", "<xmax>")}, "object 1: a coordinate is not a number"),
        ({"masks/a.png": mask("L", (1, 2))}, "value 1 has no name"),
        ({"masks/a.png": mask("L", (1, 2)), "classes.txt": "background\nship"}, "value 2 has no"),
        ({"train/b.png": None}, "Found no labels for"),
        ({"a.json": '{"shapes": []}'}, "in no format"),
        ({"b.csv": CSV.replace("20;10;60;50", ".1;.1;.3;.5")}, "line 2: .*not in fractions"),
        (
            {"metadata.csv": "image,label\ntrain/a.png,x", "train/b.png": None},
            "no image train/a.png",
        ),
        ({"a.txt": YOLO, "x.yaml": "names: [a, b]", "y.yaml": "names: [c, d]"}, "differently"),
        ({"a.geojson": geojson()}, "no georeferenced image"),
        (
            {"metadata.jsonl": '{"file_name": "a.png", "text": "fine"}\n{"text": 1}'},
            "line 2: it needs both",
        ),
    ],
)
def test_a_bad_row_is_named(write, files, message):
    with pytest.raises(InputError, match=message):
        read_labels(write({"a.png": None, **files}))


def test_the_yaml_that_is_named_gives_the_classes_and_the_folder(write):
    files = {"set/a.png": None, "set/a.txt": YOLO, "set/coco.yaml": "names: [person, cat]"}
    folder = write(files | {"mine/ships.yaml": "path: ../set\nnames: [tank, ship]"})
    assert [one.text for one in read_labels(folder / "mine/ships.yaml")[0].labels] == [
        "tank",
        "ship",
    ]


def test_a_label_names_a_plain_mask(write):
    folder = write({"images/a.png": None, "masks/a.png": mask("L", (255, 255))})
    assert [one.text for one in read_labels(folder, "Pool")[0].labels] == ["pool", "pool"]


def test_oriented_boxes_keep_their_angle(write):
    folder = write({"a.png": None, "a.txt": "gsd:0.25\n50 20 90 60 80 70 40 30 large-vehicle 1"})
    (image,) = read_labels(folder)
    assert image.gsd == 0.25 and image.labels[0].oriented
    assert shapely.Polygon(image.labels[0].corners).area == pytest.approx(800)


def test_class_folders(write):
    folder = write({"train/Oil_Tank/a.png": None, "val/oil tank/a.png": None, "ship/._a.png": "x"})
    assert [image.labels[0].text for image in read_labels(folder)] == ["oil tank"] * 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", 'image,caption\njets/0.png,"A jet, parked"\n'),
        ("c.csv", "\ufeffCaption ; Image\r\n\r\nA jet, parked ; jets\\0.png\r\n;\r\n"),
        ("c.tsv", "My captions\n\nid\tfile_name\ttext\n1\tjets/0.png\tA  jet, parked"),
        ("c.jsonl", '\n{"file_name": "jets/0.png", "captions": ["A jet, parked"]}\r\n'),
    ],
)
def test_captions_as_people_save_them(write, name, text):
    folder = write({"jets/0.png": None, name: text})
    (image,) = read_labels(folder / name)
    assert image.image == folder / "jets/0.png"
    assert [(one.kind, one.text) for one in image.labels] == [("caption", "a jet, parked")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"image,caption\n0.png,ok\n9.png,gone", r"line 3: there is no image"),
        (b"image,caption\n0.png,A jet, parked", "line 2: .*quote the text"),
        (b"image,caption\n0.png,", "line 2: it needs both"),
        (b'image,caption\n0.png,"open\n0.png,x', "line 3"),
        (b"image,caption\n0.png,caf\xe9", "UTF-8"),
        (b"0.png,a jet", "header"),
    ],
)
def test_a_bad_caption_file_is_named(write, data, message):
    (path := write({"0.png": None}) / "captions.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_labels(path)


def test_both_of_visual_genome_s_files(write):
    tank, ship = (
        {"object_id": n, "name": name, "x": b[0], "y": b[1], "w": 9, "h": 9}
        for n, (name, b) in enumerate(TRUTH)
    )
    by_id = {
        "objects": [tank, ship],
        "relationships": [{"predicate": "FUELS", "subject_id": 0, "object_id": 1}],
    }
    inline = {"relationships": [{"predicate": "fuels", "subject": tank, "object": ship}]}
    for graph in (by_id, inline):
        (image,) = read_labels(
            write({"3.jpg": None, "g.json": json.dumps([graph | {"image_id": 3}])})
        )
        assert (image.relations, image.labels[1].text) == ([(0, "fuels", 1)], "ship")


RECTANGLES = st.lists(
    st.tuples(*[st.floats(0, 60)] * 2, st.floats(1, 3), *[st.floats(-1.5, 1.5)] * 2),
    min_size=1,
    max_size=9,
).map(np.array)


@given(RECTANGLES)
def test_a_rectangle_is_the_same_from_whichever_corner(numbers):
    corners = to_corners(numbers)
    for same in (corners, np.roll(corners, 1, axis=1), corners[:, ::-1]):
        assert to_numbers(same) == pytest.approx(numbers, abs=1e-6)


@given(RECTANGLES)
def test_repeats_are_merged(numbers):
    corners, scores = to_corners(numbers), np.linspace(1, 0.5, len(numbers))
    kept = separate(corners, scores)
    assert [*separate(np.r_[corners, corners], np.r_[scores, scores / 3])] == [*kept]
