import pytest
import torch
from PIL import Image

from tta.cli.method_flags import chosen_methods


def test_an_option_goes_to_the_methods_that_have_it():
    flags = ["aea.optimizer=plain_sgd", "optimizer=adam", "lcs-weight = .5", "support_size=None"]
    assert chosen_methods(["tent", "AEA", "t3a"], 0.1, flags) == [
        ("tent", {"lr": 0.1, "optimizer": "adam"}),
        ("aea", {"lr": 0.1, "optimizer": "plain_sgd", "lcs_weight": 0.5}),
        ("t3a", {"support_size": None}),
    ]
    assert chosen_methods(["retta"], None, ["radius=1e-2", "clamp_alpha=true", "base=sar"]) == [
        ("retta", {"base": "sar", "radius": 0.01, "clamp_alpha": True})
    ]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("optimiser=adam", "Did you mean 'optimizer'"),
        ("sar.lr=1", "Unknown method in --option 'sar'"),
        ("lr", "Cannot read --option 'lr'"),
        ("lr=fast", "lr is 'fast'"),
        ("lr=0,01", "Cannot read --option"),
    ],
)
def test_a_wrong_option_is_refused(tta_command, write_folder, flag, message):
    assert message in tta_command("predict", write_folder(), "--option", flag)[0]


@pytest.mark.parametrize("command", ["predict --method", "compare --seeds 1 --methods"])
def test_frames_come_in_the_order_of_their_numbers(tta_command, tmp_path, command):
    for k in range(12):
        folder = tmp_path / "frames" / (str(k % 2) if "compare" in command else "")
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), k).save(folder / f"{'Ff'[k % 2]}rame{k}.png")
    (tmp_path / "spy.py").write_text(
        "import tta\n"
        "class Spy(tta.Method):\n"
        "    def __call__(self, images):\n"
        "        with open('seen', 'a') as file:\n"
        "            print(*(round(255 * float(x.mean())) for x in images), file=file)\n"
        "        return super().__call__(images)\n"
    )
    name, *flags = command.split()
    code = tta_command(
        name, "frames", *flags, "spy.py:Spy", "--order", "by_name", "--batch-size", 5
    )[0]
    assert not code and (tmp_path / "seen").read_text().split() == [str(k) for k in range(12)]


def test_predict_saves_online_memo(tta_command, write_folder, toy):
    flags = "--method", "memo", "--option", "episodic=false", "--option", "views=2"
    assert not tta_command("predict", write_folder(keep=[1]), *flags, "--save", "a.pt")[0]
    assert not torch.equal(torch.load("a.pt")["0.weight"], toy.state_dict()["0.weight"])
