"""Where only NumPy will do, a tensor with a derivative is refused by name."""

import pytest

import armwright as aw

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
ARM = aw.two_link()
CALLS = {
    "list": lambda x: ARM.pose([x[0], 0.1]),
    "nested list": lambda x: ARM.pose([[x[0], x[1]]]),
    "trajectory": lambda x: aw.quintic(x, [0, 0, 0], duration=1.0),
    "time step": lambda x: aw.stepper(ARM, x[0]),
    "payload": lambda x: ARM.with_payload(x[0]),
    "gravity": ARM.with_gravity,
    "named parameter": lambda x: ARM.with_parameters({ARM.parameter_names[0]: x[0]}),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_neither_mode_loses_its_derivative(call):
    x = torch.ones(3, dtype=torch.float64)
    with pytest.raises(aw.InputError, match="lose its gradient"):
        call(x.clone().requires_grad_())
    with forward_ad.dual_level():
        with pytest.raises(aw.InputError, match="lose its gradient"):
            call(forward_ad.make_dual(x, x))
        call(x)
