from pathlib import Path

import pytest

import tta
from tta.inputs.label_table import LabelTable

FILES = [Path("a/1.jpg"), Path("a/2.jpg"), Path("b/café, 3.png")]
LABELS = dict(zip(FILES, ["cat", "dog", "cat"], strict=True))


def read(tmp_path, content, files=FILES, **flags):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return LabelTable(path, **flags).read(files)[0]


@pytest.mark.parametrize(
    "content",
    [
        'a/1.jpg,cat\na/2.jpg,dog\n"b/café, 3.png",cat',
        "\ufeffsep=;\r\nBild;Art\r\na\\1.jpg;cat\r\n;\r\na\\2.jpg;dog\r\nb\\café, 3.png;cat\r\n",
        "My labels\n\nlabel\tfile\t\ncat \t1.jpg\t\ndog\t2.jpg\t\ncat\tcafe\u0301, 3.png\t\n",
        ',id,label,note\n0,1,cat,\n1,2,dog,blurred\n2,"café, 3",cat,\n',
        'C:\\photos\\a\\1.jpg, cat\r./a/2.jpg, dog\r"photos/b/café, 3.png", "cat"\ra/1.jpg,cat',
        'file,cat,dog\n1.jpg,True,False\n2.jpg,False,True\n"café, 3.png",TRUE,FALSE',
        'file,label,note\n1.jpg,cat,a;b\n2.jpg,dog,c;d\n"café, 3.png",cat,e;f',
        "a/1.jpg cat\na/2.jpg  dog\nb/café, 3.png cat\n",
        'filename,cat,dog\n1.jpg,1,0\n2.jpg,,1.000e+00\n"café, 3.png",1,0',
        '"file","animal"\n"1","1.jpg","cat"\n"2","2.jpg","dog"\n"3","café, 3.png","cat"',
        'id,photo,class\n2,1.jpg,cat\n1,2.jpg,dog\n0,"café, 3.png",cat',
        "1.jpg\tcat\n2.jpg\tdog\ncafé, 3.png\tcat".encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == LABELS


def test_an_accent_is_one_class_however_it_is_encoded(tmp_path):
    assert set(read(tmp_path, "1.jpg,caf\u00e9\n2.jpg,cafe\u0301").values()) == {"caf\u00e9"}


def test_numbers_that_a_spreadsheet_gave_decimals(tmp_path, capsys):
    assert read(tmp_path, "1.jpg;3,0\n2.jpg;10.00") == {FILES[0]: "3", FILES[1]: "10"}
    assert "Left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1.jpg,cat\n9.jpg,dog", "Line 2 .* '9.jpg', and the folder has no such image"),
        ("9.jpg,dog\n1.jpg,cat", "Line 1 .* '9.jpg'"),
        ("1.jpg,cat\nother/2.jpg,dog", "no such image"),
        ("1.jpg,cat\n2.jpg,", "Line 2 .* no class"),
        ("1.jpg,cat\na/1.jpg,dog", "'dog', and an earlier one as 'cat'"),
        ("1.jpg,cat\n2.jpg,Cat", "'Cat' and 'cat'"),
        ("file,animal,place\n1.jpg,cat,home", "2 columns beside"),
        ("x,y\n3,4", "No column"),
        ("", "No column"),
        ("1.jpg,café".encode("cp1252"), "CSV UTF-8"),
        ("1,2\n2,1", "Cannot tell which column"),
        (",file,label\n1,2.png,dog\n2,1.png,cat", "'2.png', and .* but it has 'a/2.jpg'"),
        ("a,b,label\n1,2,cat\n2,1,dog", "Cannot tell which column.*--file-column"),
        ("file,cat,dog\n1.jpg,1,1\n2.jpg,0,1", "Line 2 .* has '1', '1' for its classes"),
        ("file,cat,dog\n1.jpg,n/a,0\n2.jpg,0,1\n2.jpg,0,1", "Line 2 .* has 'n/a', '0'"),
        ("file,cat,dog,split\n1.jpg,1,0,a\n2.jpg,0,1,b", "'cat', 'dog' are the classes"),
        ("1.jpg,cat\n2.jpg,dog, brown", "Line 2 .* 3 cells"),
        pytest.param("1.jpg," + "x" * 5000, "5,000 characters.*limit is 1,000", id="long"),
        pytest.param(bytes(50 * 10**6 + 1), "over 50 MB", id="large"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_a_name_in_two_subfolders_needs_its_path(tmp_path):
    with pytest.raises(ValueError, match=r"fits 'a/1\.jpg', 'b/1\.jpg'"):
        read(tmp_path, "1.jpg,cat", [Path("a/1.jpg"), Path("b/1.jpg")])


def test_a_table_gives_what_class_folders_give(toy, write_folder, digits, names, tmp_path):
    rows = [f"{k:02}.png,{names[label]}" for k, label in enumerate(digits[1])]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    options = {"methods": ["tent"], "seeds": [0], "corruption": "fog", "classes": names}
    flat = write_folder(lambda label: "", root="flat")
    by_table = tta.compare(toy, flat, labels=tmp_path / "labels.csv", **options)
    by_folders = tta.compare(toy, write_folder(names.__getitem__), **options)
    assert by_table.accuracy.tolist() == by_folders.accuracy.tolist()
    with pytest.raises(ValueError, match="needs file names"):
        tta.compare(toy, digits, labels=tmp_path / "labels.csv")


def test_headings_that_are_also_the_names_of_images(tmp_path):
    assert read(tmp_path, "file,1,2\n1.jpg,0,1\n2.jpg,1,0") == {FILES[0]: "2", FILES[1]: "1"}


def test_flags_name_the_columns(tmp_path):
    content = "a,b,c,d\n1,2,cat,home\n2,1,dog,farm"
    flagged = read(tmp_path, content, file_column="b", label_column="d")
    assert flagged == {FILES[1]: "home", FILES[0]: "farm"}
    with pytest.raises(ValueError, match="Choose from: 'a', 'b', 'c', 'd'"):
        read(tmp_path, content, file_column="e")


def test_a_column_for_each_class_scores_a_perfect_model_so(toy, write_folder, digits, names):
    table = (flat := write_folder(lambda label: "", root="flat")).with_name("labels.csv")
    rows = [
        [f"{k:02}.png", *"0" * y, "1", *"0" * (9 - y)] for k, y in enumerate(digits[1].tolist())
    ]
    table.write_text("\n".join(map(",".join, [["filename", *names], *rows])))
    assert tta.compare(toy, flat, [], [0], labels=table, classes=names).accuracy[0] == 100
    with pytest.raises(ValueError, match="not in sorted order"):
        tta.compare(toy, flat, [], [0], labels=table)


def test_labels_that_count_from_one_are_named_and_the_remedy_works(toy, write_folder, names):
    folder = write_folder(lambda label: str(label + 1))
    with pytest.raises(ValueError, match="count from 1"):
        tta.compare(toy, folder, [], [0], classes=names)
    assert tta.compare(toy, folder, [], [0], classes=range(1, 11)).accuracy[0] == 100
