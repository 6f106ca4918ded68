import pytest

from shiftbench import InputError
from shiftbench.agents.rkhs.kernels import Gaussian, Linear, Polynomial
from shiftbench.agents.skarl.kernel_names import named_kernel


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("gaussian", Gaussian(1.0)),
        ("gaussian: 0.5", Gaussian(0.5)),
        ("polynomial:3", Polynomial(3)),
        ("linear", Linear()),
    ],
)
def test_a_name_gives_its_kernel(name, kernel):
    assert named_kernel(name) == kernel


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gausian", "gaussian"),
        ("linear:2", "has no parameter"),
        ("polynomial:1.5", "positive whole number"),
        ("gaussian:0", "positive number"),
        ("gaussian:inf", "positive number"),
    ],
)
def test_a_wrong_name_is_refused_with_the_reason(name, message):
    with pytest.raises((InputError, ValueError), match=message):
        named_kernel(name)
