"""The option `add`, which gives any learner one of the papers' terms."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector

import tta
from tta.adapter import saved_state
from tta.check.reference import WithRotationHead, arrays, trained_toy
from tta.losses import entropy, lcs, sfea, tcc

BATCHES = arrays()["streams/digits"]
LEARNERS = [name for name in tta.list_methods() if issubclass(tta.get_method(name), tta.Learner)]
TERMS = {
    "sfea": sfea,
    "lcs": lambda logits: lcs(logits, trained_toy()[-1].weight, 0.99),
    "tcc": lambda logits: tcc(logits).mean(),
}


def weights_after(method, batches, model=trained_toy, **options):
    adapter = tta.adapt(model(), method, optimizer="plain_sgd", lr=0.05, **options)
    for batch in batches:
        adapter(batch)
    return parameters_to_vector(adapter.model.parameters())


def test_tent_with_both_terms_is_aea():
    added = weights_after("tent", BATCHES, add={"sfea": 1, "lcs": 25})
    torch.testing.assert_close(added, weights_after("aea", BATCHES))


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("base", ["tent", "deyo", "roid", "eata", "zerosiam"])
def test_a_term_adds_its_own_gradient_over_the_whole_batch(base, term):
    source = parameters_to_vector(trained_toy().parameters())
    alone = weights_after(lambda logits: 3 * TERMS[term](logits), BATCHES[:1]) - source
    options = {"weight_momentum": 1.0} if base == "roid" else {}
    plain, added = (weights_after(base, BATCHES[:1], add=a, **options) for a in (None, {term: 3}))
    assert alone.abs().max() > 1e-4
    torch.testing.assert_close(added - plain, alone, atol=2e-6, rtol=0)


@pytest.mark.filterwarnings("ignore::tta.AdaptationWarning")
@pytest.mark.parametrize("name", LEARNERS)
def test_no_learner_ignores_it(name):
    fields = tta.get_method(name).Options.model_fields
    quick = {"views": 2, "langevin_steps": 1, "episodic": False, "update_every": 32}
    options = {option: x for option, x in quick.items() if option in fields}
    batches = BATCHES if name == "steady" else BATCHES[:1]  # it waits for a lead
    plain, added = (
        weights_after(name, batches, WithRotationHead, add=add, **options)
        for add in (None, {"sfea": 5})
    )
    assert (added - plain).abs().max() > 1e-4


def test_a_method_whose_loss_leaves_the_terms_out_is_refused():
    class Mine(tta.Learner):
        def __call__(self, images):
            logits = self.forward(images)
            self.step(self.gradients(entropy(logits).mean()))
            return logits

    with pytest.raises(ValueError, match=r"self\.with_terms"):
        tta.adapt(trained_toy(), Mine, add={"tcc": 1})(BATCHES[0])


def test_an_unknown_term_is_refused():
    with pytest.raises(ValueError, match=r"'energy'.*'sfea', 'lcs' or 'tcc'"):
        tta.adapt(trained_toy(), "tent", add={"energy": 1})


def test_a_state_that_has_deyos_sfea_weight_continues_with_add():
    old, new = (tta.adapt(trained_toy(), "deyo", add={"sfea": 2.0}) for _ in range(2))
    old(BATCHES[0])
    state = {name: x for name, x in old.state_dict().items() if name != "checksum"}
    state["settings"]["sfea_weight"] = state["settings"].pop("add")["sfea"]
    new.load_state_dict(saved_state.sealed(state))
    for batch in BATCHES[1:3]:
        torch.testing.assert_close(new(batch), old(batch), atol=0, rtol=0)
