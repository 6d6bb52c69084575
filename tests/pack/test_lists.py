import json
import re
import unicodedata

import numpy as np
import pytest

import feedline
from feedline import FeedlineError
from feedline_daemon.pack.lists.listing import ListOptions, read_lists
from support import SHARED_DATA, cli, needs_shared_data, photos, write_files

PATHS = ["b/one two.jpg", "a/café, 3.JPG", "a/x.png", "b/y 7.jpeg"]
ROWS = list(zip(PATHS, [7, -1, 7, 30], strict=True))


def table(separator, header=("path", "label"), rows=ROWS, quote=False):
    def cell(value):
        return f'"{value}"' if quote or separator in str(value) else str(value)

    return [separator.join(map(cell, row)) for row in [*([header] if header else []), *rows]]


FORMATS = {
    "caffe.txt": [f"{path} {label}" for path, label in ROWS],
    "aligned.txt": [f"  {path:<20} {label:>3}  " for path, label in ROWS],
    "headed.txt": ["path label", *(f"{path} {label}" for path, label in ROWS)],
    "mxnet.lst": [f"{n}\t{label:.6f}\t{path}" for n, (path, label) in enumerate(ROWS)],
    "spaces.lst": [f"{n} {label:.6f} {path}" for n, (path, label) in enumerate(ROWS)],
    "plain.csv": table(","),
    "quoted.csv": table(",", quote=True),
    "bare.csv": table(",", header=None),
    "semicolon.csv": table(";", ("File Name", "CLASS")),
    "swapped.csv": table(",", ("label", "filename"), [row[::-1] for row in ROWS]),
    "pandas.csv": table(",", ("", "image", "label"), [(n, *row) for n, row in enumerate(ROWS)]),
    "plain.tsv": table("\t"),
    "bare.tsv": table("\t", header=None),
    "lines.jsonl": [json.dumps({"filename": path, "label": label}) for path, label in ROWS],
}
SAVINGS = {
    "clean": lambda lines: "\n".join(lines) + "\n",
    "windows": lambda lines: "\ufeff" + "\r\n".join(lines).replace("/", "\\\\" if "{" in lines[0] else "\\"),
    "old mac": lambda lines: "\r".join(lines),
    "blank lines": lambda lines: "\n\n" + "\n \n".join(lines) + "\n\n",
    "decomposed": lambda lines: unicodedata.normalize("NFD", "\n".join(lines)),
    "comment": lambda lines: "\n".join(["# made on Monday", *lines]),
    "title": lambda lines: "\n".join(
        lines if "{" in lines[0] else ["Training image list, first part", "", *lines]
    ),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("root"), dict(zip(PATHS, photos(4), strict=True)))


@pytest.fixture
def read(root, tmp_path):
    def read(*texts, name="list.txt", classes=None, **options):
        files = [tmp_path / f"{n or ''}{name}" for n in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        source = read_lists(files, ListOptions(root, **options), classes)
        entries = list(source.entries(range(source.count)))
        if faults := [f"{entry.origin}: {entry.fault}" for entry in entries if entry.fault]:
            raise FeedlineError(faults[0])
        read.notes = "\n".join(source.notes)
        columns = {name: [entry.values[name] for entry in entries] for name in entries[0].values}
        return columns, {field.name: field.describe() for field in source.fields}, source.classes

    return read


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_reads_alike_however_it_was_saved(read, name, saving):
    columns, fields, classes = read(SAVINGS[saving](FORMATS[name]), name=name)
    assert columns == {"path": PATHS, "label": [7, -1, 7, 30]}
    assert (fields, classes) == ({"image": "image", "label": "int", "path": "text"}, None)


@pytest.mark.parametrize(
    ("text", "options", "labels", "kind", "classes"),
    [
        ("a/x.png\nb/y 7.jpeg", {}, None, None, None),
        ("a/x.png sea lion\nb/y 7.jpeg cat", {}, [1, 0], "int", ["cat", "sea lion"]),
        ("a/x.png 10\nb/y 7.jpeg 9", {"label_type": "class"}, [0, 1], "int", ["10", "9"]),
        ("a/x.png dog\nb/y 7.jpeg dog", {"classes": ["cat", "dog"]}, [1, 1], "int", ["cat", "dog"]),
        ('a/x.png\t"Hi, you\nb/y 7.jpeg\t007', {"label_type": "text"}, ['"Hi, you', "007"], "text", None),
        ("a/x.png 1 0 1\nb/y 7.jpeg 0 0 1", {}, [[1, 0, 1], [0, 0, 1]], "int64[3]", None),
        ("a/x.png 4 9\nb/y 7.jpeg 2", {}, [[4, 9], [2]], "list of int", None),
        ("0\t0.5\t2\ta/x.png\n1\t1\t3\tb/y 7.jpeg", {}, [[0.5, 2], [1, 3]], "float64[2]", None),
        ("path,labels\na/x.png,sky;sea\nb/y 7.jpeg,", {}, [[1, 0], []], "list of int", ["sea", "sky"]),
        ('path,label\na/x.png,"[1, 2]"\nb/y 7.jpeg,[3]', {}, [[1, 2], [3]], "list of int", None),
        ('path\tlabel\na/x.png\t"Hi" you', {"label_type": "text"}, ['"Hi" you'], "text", None),
        ("path,u,v\na/x.png,1,2\nb/y 7.jpeg,3,4", {"label": "V,u"}, [[2, 1], [4, 3]], "int64[2]", None),
        ('{"path": "a/x.png", "label": ["b", "a"]}', {}, [[1, 0]], "int64[2]", ["a", "b"]),
    ],
)
def test_kinds_of_labels(read, text, options, labels, kind, classes):
    columns, fields, found = read(text, **options)
    assert (columns.get("label"), fields.get("label"), found) == (labels, kind, classes)


TEXT, NAN = {"label_type": "text"}, float("nan")


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize("header", [False, True])
def test_a_text_label_is_what_its_line_says_whatever_the_others_hold(read, separator, header):
    texts = [
        '"OPEN"',
        "12  34",
        "1 2",
        '"Hi" you',
        '5"',
        "007",
        "1,000",
        "see a.png",
        "# 1",
        "NA",
        "[1]",
        "'x'",
    ]
    for labels in [texts, *(["exit", text, "sale"] for text in texts)]:
        lines = [f"path{separator}label"] * header + [f"a/x.png{separator}{text}" for text in labels]
        assert read("\n".join(lines), **TEXT)[0]["label"] == labels


@pytest.mark.parametrize(
    ("text", "options", "labels", "note"),
    [
        ('X\t"OPEN"', TEXT, ['"OPEN"'], "--quotes csv"),
        ('X\t"OPEN"', TEXT | {"quotes": "csv"}, ["OPEN"], None),
        ('"X"\t"OPEN"', TEXT, ["OPEN"], None),
        ('X\t"say ""hi"""', TEXT, ['say "hi"'], "--quotes keep"),
        ('X,"Hi" you', TEXT, ["Hi you"], "line 1: .*--quotes keep"),
        ('X,"Hi" you', TEXT | {"quotes": "keep"}, ['"Hi" you'], None),
        ('X,"one\n# two"', TEXT, ["one\n# two"], None),
        ("X,1,000", TEXT, ["1,000"], None),
        ("X\t a ", TEXT, ["a"], "' a ' .*--keep-spaces"),
        ("X\t a \nX\t ", TEXT | {"keep_spaces": True}, [" a ", " "], None),
        ("X  a ", TEXT | {"keep_spaces": True}, [" a "], None),
        ("X 3 no entry", TEXT | {"columns": "path,camera,label"}, ["no entry"], None),
        ('{"path": "X", "label": 1.50}\n{"path": "X", "label": null}', TEXT, ["1.50", ""], "line 2: .*empty"),
        ("path,u,v\nX,1.0,\nX,NA,-1", {"label": "u,v"}, [[1.0, NAN], [NAN, -1.0]], "line 2: .*NaN"),
        ("path,u,v\nX,,\nX,,2", {"label": "u,v", "label_type": "float"}, [[NAN, NAN], [NAN, 2.0]], "NaN"),
        ("path,u,v\nX,1,\nX,,1", {"label": "u,v", "missing_label": "0"}, [[1, 0], [0, 1]], None),
        ("path,label\nX,0.5\nX,", {"label_type": "float"}, [0.5, NAN], "line 3: .*NaN"),
        ("X 3.000000000000000000e+00", {}, [3], None),
        ("X 1 007", {}, [[1, 7]], "taken as a number"),
        ("X 007\nX 08\nX 9", {}, [7, 8, 9], r"line 1: '007' \(and 1 more\)"),
        ("X,0E+00\nX,1.200E+03", {}, [0, 1200], None),
        ("X;3\nX;1.200", {}, [3.0, 1.2], "line 2: '1.200' .*thousands"),
        ("X;3.250\nX;1.200", {}, [3.25, 1.2], None),
        ("path;label;n\nX;1;3\nX;1;1.200", {}, [1, 1], "line 3: '1.200' in 'n'"),
        ("X;3\nX;1 200\nX;4", {}, [[3], [1, 200], [4]], "line 2 has 2 .*most have 1"),
        ("X,1,0\nX,1,\nX,0,0", {}, [[1, 0], [1], [0, 0]], "line 2 has 1 .*most have 2"),
        ("X,a\nX,a|b\nX,b", {}, [0, 1, 2], r"--label-separator '\|'"),
        ('{"path": "X", "label": [[1, 2]]}', {}, [[0]], "taken as class names"),
        ("label\tpath\n# 1\tX\na\tX", TEXT, ["a"], "line 2 .*comment"),
        ("X +49", {}, [49], "taken as a number"),
        ('path,label\nX,"2,0"', {}, [2], "decimal comma"),
        ("X 9007199254740993\nX 0.5", {}, [2.0**53, 0.5], "line 1: .*rounded"),
        ("path,label,id\nX,1,9007199254740993\nX,1,", {}, [1, 1], "line 2: .*'id' is rounded"),
        ("path,label,size\nX,1,2\nX,1,-", {}, [1, 1], "line 3: '-' .*NaN"),
        ("""path,label\nX,"['a, b', 'c']\"""", {}, [[0, 1]], None),
        ("X [unk]\nX cat", {}, [[1], [0]], "taken as a list"),
        ('path,labels\nX,"tench, Tinca"', {}, [[1, 0]], "split into several"),
        ("path,class,target\nX,1,2", {}, [1], "'class', not 'target'"),
        ("X 10\nX 9", {"label_type": "class"}, [0, 1], "'10' has the label 0"),
        ("X 0\nX 1\nX 2", {"classes": ["cat", "dog"]}, [0, 1, 2], "label 2 is not the number"),
        ("id,label\nx,file\nx,cat", {"path": "a/{id}.png"}, [1, 0], None),
        ("x,cat\nx,file\nx,cat", {"path": "a/{id}.png", "columns": "id,label"}, [0, 1, 0], None),
    ],
)
def test_a_label_is_what_its_source_says_or_there_is_a_note(read, text, options, labels, note):
    assert str(read(text.replace("X", "a/x.png"), **options)[0]["label"]) == str(labels)
    assert re.search(note, read.notes) if note else not read.notes


def test_other_columns_become_fields_and_a_template_builds_the_path(read):
    lines = "a;x;007;0,5;3;4", "a;x;12;;4;5"
    columns, fields, _ = read(*lines, columns="dir,id,plate,weight,camera,label", path="{dir}/{ID}.png")
    assert (columns["path"], columns["plate"], columns["camera"]) == (["a/x.png"] * 2, ["007", "12"], [3, 4])
    assert np.array_equal(columns["weight"], [0.5, np.nan], equal_nan=True) and fields["dir"] == "text"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a/x.png 1\n\na/gone.png 2", {}, r"line 3: .*gone.png does not exist"),
        ("x.jgp,cat\na/x.png,cat", {}, r"line 1: .*x.jgp does not exist"),
        ("a/x.png 1,2,3\na/x.png 1", {}, "line 1: .*--label-separator"),
        ("gone 1\na/x.png 2", {}, r"line 1: .*gone does not exist"),
        ("a/x.png 1\na/x.png\na/x.png 2", {}, "line 2: it has no label"),
        ("a/x.png 1\na/x.png O\na/x.png 2", {}, "line 2: the label 'O'.*--label-type class"),
        ("a/x.png 99999999999999999999", {}, "line 1: .*64-bit"),
        ("path;label\na/x.png;1,5", {}, "line 2: .*one number or several"),
        ('path,size\na/x.png,"1,234"', {}, "line 2: .*thousands"),
        ("a/x.png eel", {"classes": ["cat"]}, "line 1: the label 'eel' is not a class"),
        ("path,label\na/x.png,1,2", {}, "line 2: it has 3 cells"),
        ('path,label\n"a/x.png,1\na/x.png,2\n', {}, "line 2: a quotation mark"),
        ("a,x.png,K123,5", {}, "no header.*--columns"),
        ("one,two\na/x.png,a/x.png", {}, "which of the columns.*--path"),
        ("path,label\na/x.png,1", {"label": "kind"}, "no column 'kind'"),
        ('{"path": "a/x.png"}\n{"path": ', {}, "line 2: it is not JSON"),
        ("id,label\n0f3a,1\n77b2,0", {}, r"--path 'images/\{id\}.jpg'"),
        ("image_id;breed\n1;pug", {}, r"--path 'images/\{image_id\}.jpg'"),
        ("image,label\n0f3a,1", {}, r"line 2: .*--path '\{image\}.jpg'"),
        ('id,label\nx,"cat\nx,dog\n', {"path": "a/{id}.png"}, "line 2: a quotation mark"),
        ("path,u,v\na/x.png,1 2,", {"label": "u,v", "label_type": "int"}, "'v'.*--missing-label"),
        ("a/x.png 0.5", {"label_type": "int"}, "--label-type float"),
        ('{"path": "a/x.png", "label": 1, "Label": 2}', {}, "line 1: two of its keys"),
        ('{"images": [], "annotations": []}', {}, "pack captions"),
        ("a/x.png,1,,0", {}, "line 1: .*empty.*--columns"),
        ("a/x.png 1\na/x.png \u22122", {}, "line 2: .*-1234.5"),
        ("a/x.png 1\na/x.png \0", {}, "line 2: .*NUL"),
        ("a/x.png 1".encode("utf-16-le"), {}, "--encoding"),
        ("url,label\ns3://bucket/x.png,1", {}, "line 2: .*is a URL"),
        ("label,id\n1,0f3a", {}, "--path id "),
        ('{"a/x.png": 1}', {}, "not a list of records"),
        ('[["a/x.png", 1]]', {"name": "list.json"}, "not a list of records"),
        ('// Monday\n{"path": "a/x.png"}', {"name": "list.jsonl"}, "line 1: it is not JSON"),
        ("a/x.png 1", {"encoding": "utf-9"}, "no known encoding"),
        ("path,label\n", {}, "lists no images"),
        ("a/café, 3.JPG 1".encode("cp1252"), {}, "--encoding"),
        ("a/x.png 1".encode("utf-16"), {}, "--encoding"),
    ],
)
def test_a_bad_or_ambiguous_list_names_the_cause(read, text, options, message):
    with pytest.raises(FeedlineError, match=message):
        read(text, **options)


def test_likely_slips_are_pointed_out(root, tmp_path):
    (tmp_path / "a.csv").write_text("path,label,size\na/x.png,cat,1\na/x.png,Cat.,#DIV/0!\na/x.png,dog,3\n")
    notes = cli("pack", "list", tmp_path / "a.csv", tmp_path / "out", "--root", root).stderr
    assert "'Cat.' and 'cat' are different classes" in notes and "line 3: '#DIV/0!' is not a number" in notes


def test_any_text_gives_a_table_or_a_clear_error(read):
    rng, tables = np.random.default_rng(0), 0
    pieces = [
        *'\n\n\n,,;\t "{}[]:#-1',
        "a/x.png",
        "a/x.png",
        "path",
        "label",
        "0.5",
        "1e999",
        '"path"',
        "\\ud800",
    ]
    for _ in range(1500):
        try:
            tables += bool(read("".join(rng.choice(pieces, rng.integers(1, 14)))))
        except FeedlineError:
            continue
    assert tables > 10


def test_train_and_validation_agree_on_classes(root, tmp_path):
    cli("pack", "folder", root, tmp_path / "train")
    (tmp_path / "val.csv").write_text("file,class,weight\nb/one two.jpg,b,0.5\ngone.jpg,b,x\na/x.png,b,2\n")
    options = "--root", root, "--classes-from", tmp_path / "train", "--on-error", "skip"
    assert "val.csv, line 3" in cli("pack", "list", tmp_path / "val.csv", tmp_path / "val", *options).stderr
    with feedline.local({"val": tmp_path / "val"}, decoders=1) as feed:
        batch = feed.stream("val", batch_size=4).peek()
        assert feed.dataset("val").classes == ["a", "b"]
    assert [batch[name].tolist() for name in ("label", "weight", "source_index")] == [
        [1, 1],
        [0.5, 2],
        [0, 2],
    ]


@needs_shared_data
def test_the_real_lists(tmp_path):
    lists = SHARED_DATA / "lists"
    for name in ("caffe.txt", "mxnet.lst", "mini-imagenet.csv"):  # their images are not there
        source = read_lists([lists / name], ListOptions(), None)
        assert [field.name for field in source.fields] == ["image", "label", "path"]
        assert all("does not exist" in entry.fault for entry in source.entries(range(source.count)))
    root = lists / "ocr-images"
    as_text = read_lists([lists / "ocr.txt"], ListOptions(root, label_type="text"), None).entries(range(10))
    as_json = read_lists([lists / "ocr.jsonl"], ListOptions(root), None).entries(range(10))
    assert [entry.values["label"] for entry in as_text] == [entry.values["text"] for entry in as_json]
