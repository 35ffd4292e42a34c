import io

import pandas as pd
import pytest

import tta
from tta.inputs.among import read_among


def test_a_file_of_names_indices_and_groups(tmp_path):
    lines = "\ufeffdog: 151–153, beagle\r\n\r\nelephant: Indian_elephant, n02504458\r\nsorrel\r\n7"
    (tmp_path / "among").write_text(lines)
    expected = {"dog": [151, 152, 153, 162], "elephant": [385, 386], "sorrel": [339], "7": [7]}
    assert read_among(tmp_path / "among", 1000, None) == expected


@pytest.mark.parametrize(
    ("among", "message"),
    [
        ({"a": [1]}, "two or more"),
        ({"a": [1], "b": ["1-2"]}, "output 1 in 'a' and in 'b'"),
        ({"a": [1], "b": ["2-999999999"]}, "from 0 to 9"),
        ({"a": ["cat"], "b": [2]}, "have no names"),
    ],
)
def test_an_unclear_list_is_refused(among, message):
    with pytest.raises(ValueError, match=message):
        read_among(among, 10, None)


def test_both_commands_choose_among_groups(tta_command, write_folder, tmp_path):
    (tmp_path / "among").write_text("small: 0-4\nlarge: 5-9")
    folder = write_folder(lambda label: "small" if label < 5 else "large")
    rows = pd.read_csv(io.StringIO(tta_command("predict", folder, "--among", "among")[1]))
    assert (rows.file.str[:5] == rows.prediction).all()
    printed = tta_command("compare", folder, "--among", "among", "--format", "csv", "--seeds", 1)[1]
    assert pd.read_csv(io.StringIO(printed)).accuracy[0] == 100


def test_numbered_folders_are_not_taken_for_places_in_the_list(toy, write_folder):
    with pytest.raises(ValueError, match="same names in both"):
        tta.compare(toy, write_folder(keep=[0, 1]), among={"one": [1], "zero": [0]})


def test_names_that_look_like_indices_are_names():
    among = {"young": ["0-1", "2-3"], "four": ["4"], "last": [3]}
    found = read_among(among, 4, ["2-3", "4", "0-1", "9"])
    assert found == {"young": [2, 0], "four": [1], "last": [3]}
