import unicodedata

import pytest

from tta.inputs.class_names import class_names, number_folders

NAMES = ["cat", "café au lait", "tench, Tinca tinca"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [
        "cat\ncafé au lait\ntench, Tinca tinca",
        "\r\ncat \r\n\r\ncafé au lait\r\ntench, Tinca tinca\r\n\r\n",
        'cat,,\rcafé au lait,,\r"tench, Tinca tinca",,\r,,\r',
    ],
)
def test_a_list_as_editors_and_spreadsheets_save_it(tmp_path, text, encoding):
    (tmp_path / "classes.txt").write_bytes(text.encode(encoding))
    assert class_names(tmp_path / "classes.txt", 3) == NAMES


def test_a_header_an_index_or_a_legacy_encoding_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"4 names \('class', 'cat'.* 3 outputs"):
        class_names(["class", *NAMES], 3)
    (tmp_path / "classes.txt").write_text("a,2\nb,1\nc,0")
    with pytest.raises(ValueError, match="column of numbers"):
        class_names(tmp_path / "classes.txt", 3)
    (tmp_path / "classes.txt").write_bytes("\n".join(NAMES).encode("cp1252"))
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        class_names(tmp_path / "classes.txt", 3)


@pytest.mark.parametrize(
    ("folders", "count", "names", "expected"),
    [
        (["b", "a", "C"], 3, None, [2, 1, 0]),
        (["10", "2", "007"], 12, None, [10, 2, 7]),
        (["n01440764", "n03888257"], 1000, None, [0, 701]),
        (["English_springer", "tench"], 1000, None, [217, 0]),
        (["n03888257"], 1000, "imagenet", [701]),
        (["Tench", unicodedata.normalize("NFD", "café_au_lait")], 3, NAMES, [2, 1]),
        (["1", "3"], 3, ["1", "2", "3"], [0, 2]),
        (["2", "0"], 3, NAMES, [2, 0]),
        (["n02"], 2, ["n02", "N02"], [0]),
    ],
)
def test_folders_get_the_models_indices(folders, count, names, expected):
    numbers = number_folders(folders, count, class_names(names, count))
    assert [numbers[folder] for folder in folders] == expected


@pytest.mark.parametrize(
    ("folders", "count", "names", "message"),
    [
        (["cat", "dog"], 3, None, "2 class folders .* 3 outputs"),
        (["n01440764", "n03888257"], 10, None, "2 class folders .* 10 outputs"),
        (["1", "2", "3"], 3, None, "'3' are beyond the model's outputs, 0 to 2"),
        (["train", "val"], 1000, None, "'train', 'val' are not classes in ImageNet"),
        (["cat", "dog"], 3, NAMES, "'dog' are not classes in the class list"),
        (["maillot"], 3, ["maillot", "maillot", "x"], r"several classes .* \[0, 1\]"),
    ],
)
def test_an_unclear_numbering_is_refused(folders, count, names, message):
    with pytest.raises(ValueError, match=message):
        number_folders(folders, count, names)
