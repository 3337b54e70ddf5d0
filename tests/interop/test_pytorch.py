"""Robot methods on tensors."""

import inspect
import itertools
import signal

import numpy as np
import pytest
from gpu_support import as_if_on_a_gpu, counter, gpu, needs_emulation, needs_gpu  # noqa: F401
from support import assert_close, random_urdf

import armwright as aw
from armwright.backends.methods import native_methods
from armwright.backends.operation import Operation

torch = pytest.importorskip("torch")
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from armwright.interop import pytorch  # noqa: E402

gradcheck, gradgradcheck = torch.autograd.gradcheck, torch.autograd.gradgradcheck


def tensors(*shapes, dtype=torch.float64, device="cpu"):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.normal(size=x), dtype=dtype, device=device, requires_grad=True) for x in shapes]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "tree.urdf"
    path.write_text(random_urdf(2, joints=4, chain=True, mimic=True, drives=True))
    return aw.load(path, tip="tip").with_payload(0.7, [0.1, 0, 0])


@pytest.mark.parametrize("name", native_methods(aw.Robot))
def test_every_method_matches_numpy_and_passes_gradcheck(tree, name):
    method = getattr(tree, name)
    count = sum(p.default is p.empty for p in inspect.signature(method).parameters.values())
    options = {"task": "x y"} if name in ("task_inertia", "nullspace_projector") else {}
    shapes = [(2, tree.dof)] * count
    if name in ("wrench_torque", "resolved_rate"):
        shapes[1] = (6,)

    def leaves(*arrays):
        result = method(*arrays, **options)
        return tuple(vars(result).values()) if hasattr(result, "dq") else (result,)

    given = tensors(*shapes)
    for actual, expected in zip(leaves(*given), leaves(*(x.detach().numpy() for x in given)), strict=True):
        assert_close(actual.detach().numpy(), expected, 1e-12)
    if name == "singularity_distance":
        with pytest.raises(aw.InputError, match="has no gradient"):
            method(*given).sum().backward()
    else:
        assert gradcheck(leaves, given, fast_mode=True)


def test_parameters_wrenches_and_broadcasting_in_both_modes(tree):
    def dynamics(q, qd, tau, wrench, parameters):
        return tree.forward_dynamics(q, qd, tau, wrenches={"tip": wrench}, parameters=parameters)

    given = tensors((2, 1, tree.dof), (3, tree.dof), (tree.dof,), (6,))
    given.append(torch.tensor(tree.parameters, requires_grad=True))
    assert gradcheck(dynamics, given, check_forward_ad=True)


def test_panda_and_second_derivatives(tree):
    panda = aw.load("panda")
    assert gradcheck(panda.pose, tensors((2, 7)))
    assert gradcheck(panda.forward_dynamics, tensors(*[(2, 7)] * 3))
    assert gradgradcheck(tree.inverse_dynamics, tensors(*[(tree.dof,)] * 3))


def test_the_step_passes_gradcheck(tree):
    step = aw.stepper(tree, 0.01)
    given = [*tensors(*[(tree.dof,)] * 3), torch.tensor(tree.parameters, requires_grad=True)]
    assert gradcheck(lambda q, qd, tau, p: step(q, qd, tau, parameters=p), given, atol=1e-7, rtol=1e-5)


def test_function_transforms_match_the_analytic_derivatives(tree):
    q, qd, tau = (x.detach() for x in tensors((5, tree.dof), (tree.dof,), (tree.dof, 5)))
    expected = tree.forward_dynamics_derivatives(q.numpy(), qd.numpy(), tau.numpy().T).dq
    for jacobian in torch.func.jacrev, torch.func.jacfwd:
        actual = torch.vmap(jacobian(tree.forward_dynamics), in_dims=(0, None, 1))(q, qd, tau)
        assert_close(actual.numpy(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_dtype_is_kept(dtype):
    arm, (q,) = aw.two_link(), tensors((2,), dtype=dtype)
    tau = arm.inverse_dynamics(torch.nn.Parameter(q), np.zeros((3, 2)), [0, 1])
    assert (tau.dtype, tau.shape) == (dtype, (3, 2))
    assert torch.autograd.grad(arm.potential_energy(q), q)[0].dtype == dtype
    assert arm.pose(q.to("meta")).shape == (4, 4)
    assert arm.pose(q[None][:0]).shape == (0, 4, 4)
    assert arm.pose(torch.tensor([0, 1])).dtype == torch.float32


def test_bad_tensors_are_named():
    arm, (q,) = aw.two_link(), tensors((2,))
    for call, message in [
        (lambda: arm.pose(torch.zeros(3)), "2 values"),
        (lambda: arm.pose(torch.tensor([[0, 0], [0, np.nan]])), r"q\[1, 1\] is nan"),
        (lambda: arm.pose(q.to(torch.complex64)), "real numbers"),
        (lambda: arm.velocity(q, q.to("meta")), "one device"),
        (lambda: arm.pose([q[0], q[1]]), "lose its gradient"),
        (lambda: aw.quintic(q, [0, 0], duration=1.0), "lose its gradient"),
    ]:
        with pytest.raises(aw.InputError, match=message):
            call()


def test_an_overflowing_gradient_spoils_only_its_row():
    (q,) = tensors((3, 2))
    (gradient,) = torch.autograd.grad(aw.two_link().potential_energy(q), q, torch.tensor([1, np.inf, 1]))
    assert gradient.isfinite().all(dim=1).tolist() == [True, False, True]


def test_inverse_kinematics_takes_and_gives_tensors():
    arm = aw.two_link()
    result = aw.solve_ik(arm, torch.tensor([[1.0, 0.5, 0.0], [5.0, 0.0, 0.0]]))
    assert result.q.dtype == torch.float32 and result.success.tolist() == [True, False] and not result
    assert "out of reach" in result.reason[1] and result.cause[1] == aw.Cause.OUT_OF_REACH
    assert_close(arm.pose(result.q[0])[:3, 3].numpy(), [1.0, 0.5, 0.0], 1e-5)
    assert aw.solve_ik(arm, [1.0, 0.5, 0.0], result.q[0]).success.item()
    with pytest.raises(aw.InputError, match="not with tensors"):
        aw.solve_ik(arm, [1.0, 0.5, 0.0], result.q[0], avoid="limits")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("whole", [False, True])
def test_torch_compile(whole):
    arm = aw.two_link()
    step = aw.stepper(arm)
    if whole:
        pytorch.allow_in_graph(arm)
        torch.compiler.allow_in_graph(step)

    def loss(q):
        return arm.pose(step(q, q, q.sin())[0]).square().sum() + arm.forward_dynamics(q, q, q).sum()

    torch.compiler.reset()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=whole)
    for (q,) in tensors((3, 2)), tensors((5, 2)):
        torch.testing.assert_close(compiled(q), loss(q))
        torch.testing.assert_close(torch.autograd.grad(compiled(q), q), torch.autograd.grad(loss(q), q))


@needs_emulation
@pytest.mark.usefixtures("gpu")
def test_a_repeated_call_skips_the_checks_only_while_nothing_has_changed(monkeypatch):
    arm, (q, other) = aw.two_link(l1=0.81), (x.detach() for x in tensors((2, 2), (2, 2)))
    as_if_on_a_gpu(monkeypatch)

    def check(method, *given, **options):
        expected = method(*(x.resolve_neg().numpy() for x in given), **options)
        for _ in range(2):
            assert_close(method(*given, **options).numpy(), expected, 1e-5)

    negated = torch.complex(q[:1, :1], q[:1, :1]).conj().imag.as_strided((1, 2), (2, 1), 0)
    for x in q, q.T, q.float(), q[0], q[:1], negated, q.long(), q[:0]:
        check(arm.gravity_torque, x)
    for frame in arm.tip, "link1":
        check(arm.pose, q, frame=frame)
    check(arm.velocity, q[:, None], other)
    check(arm.velocity, q, other[0])
    zeros = torch._efficientzerotensor((2, 2), dtype=q.dtype)  # noqa: SLF001 (what autograd makes)
    assert_close(arm.gravity_torque(zeros).numpy(), arm.gravity_torque(np.zeros((2, 2))))
    assert arm.gravity_torque(q.clone().requires_grad_()).requires_grad
    assert_close(torch.vmap(arm.gravity_torque)(q).numpy(), arm.gravity_torque(q.numpy()))
    assert "armwright" in make_fx(lambda x: arm.gravity_torque(x))(q).code

    as_if_on_a_gpu(monkeypatch, stream=5)
    monkeypatch.setattr(aw.Robot, "term", None)
    monkeypatch.setattr(pytorch, "_apply", None)
    check(arm.gravity_torque, other)
    assert (counter("last_stream"), counter("last_data")) == (5, other.data_ptr())


@needs_emulation
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_a_bad_row_spoils_only_itself_in_staged_results(tree, monkeypatch, dtype):
    as_if_on_a_gpu(monkeypatch)
    q = tensors((70, tree.dof), dtype=dtype)[0].detach()
    expected = tree.pose(q.numpy())
    q[[0, 33, 69], 1], expected[[0, 33, 69]] = np.inf, np.nan
    np.testing.assert_allclose(tree.pose(q), expected, atol=1e-5)


@needs_emulation
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_the_device_path_on_the_emulation(tree, monkeypatch, dtype, tolerance):
    given = tensors((200, tree.dof), (tree.dof,), (tree.dof, 200), dtype=dtype)

    def with_gradients():
        qdd = tree.forward_dynamics(given[0], given[1], given[2].T)
        return qdd, *torch.autograd.grad(qdd.square().sum(), given)

    expected = with_gradients()
    as_if_on_a_gpu(monkeypatch, stream=1234)
    for actual, wanted in zip(with_gradients(), expected, strict=True):
        assert_close(actual.detach().numpy(), wanted.detach().numpy(), tolerance)
    assert (counter("last_stream"), counter("last_data")) == (1234, given[0].data_ptr())

    qd = torch.ones(3, tree.dof, dtype=dtype)
    qd[1, 0] = np.nan
    assert tree.friction_torque(qd).isnan().all(dim=1).tolist() == [False, True, False]
    assert tree.velocity(qd[:2, None], qd).shape == (2, 3, 6)


@needs_emulation
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("on_device", [False, True])
def test_tensors_whose_values_are_not_in_memory(monkeypatch, on_device):
    """The gradient of `sgn` is a tensor of zeros at address 0, and `conj().imag` only notes its sign."""
    if on_device:
        as_if_on_a_gpu(monkeypatch)
    arm, (q,) = aw.two_link(), tensors((3, 2))
    (gradient,) = torch.autograd.grad(arm.gravity_torque(q).sgn().sum(), q)
    assert not gradient.any()
    negated = torch.complex(q.detach(), q.detach()).conj().imag
    assert_close(arm.pose(negated).numpy(), arm.pose(-q.detach().numpy()))


def test_the_old_vmap_is_refused_with_the_way_round():
    arm, (q,), functional = aw.two_link(), tensors((2,)), torch.autograd.functional
    for call in (
        lambda: functional.jacobian(arm.gravity_torque, q, vectorize=True),
        lambda: functional.jacobian(arm.gravity_torque, q, vectorize=True, strategy="forward-mode"),
        lambda: functional.hessian(arm.potential_energy, q, vectorize=True),
    ):
        with pytest.raises(aw.InputError, match=r"torch\.func\.jacrev"):
            call()


def test_second_derivatives_agree_in_every_order_of_modes():
    arm, (q,) = aw.two_link(), tensors((2,))
    rest = np.zeros(2)
    expected = arm.inverse_dynamics_derivatives(q.detach().numpy(), rest, rest).dq
    for outer, inner in itertools.product([torch.func.jacrev, torch.func.jacfwd], repeat=2):
        assert_close(outer(inner(arm.potential_energy))(q).detach().numpy(), expected)


def test_the_step_heeds_parameters_that_the_robot_lacks_and_has_a_gradient_at_rest():
    arm, (q, qd, tau) = aw.two_link(), tensors(*[(2,)] * 3)
    other = arm.with_parameters(dict.fromkeys(arm.parameter_names[20:], 0.3))
    parameters = torch.tensor(other.parameters, requires_grad=True)
    step = aw.stepper(arm, 0.01)
    torch.testing.assert_close(step(q, qd, tau, parameters=parameters), aw.stepper(other, 0.01)(q, qd, tau))
    at_rest = [q, *torch.zeros(2, 2, dtype=q.dtype, requires_grad=True), parameters]
    assert gradcheck(lambda q, qd, tau, p: step(q, qd, tau, parameters=p), at_rest)


@needs_gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_on_a_gpu_in_the_order_of_the_callers_stream(dtype, tolerance):
    robot, given = aw.load("panda"), tensors(*[(4096, 7)] * 3, dtype=dtype, device="cuda")
    on_cpu = [x.detach().cpu().requires_grad_() for x in given]
    expected = robot.forward_dynamics(*on_cpu)
    stream, q = torch.cuda.Stream(), given[0]
    torch.cuda.synchronize()
    # The first round loads kernels, PyTorch's own too, and allocates for the stream. Either may synchronise.
    for shift in 1.0, 0.0:
        with torch.cuda.stream(stream):
            # A kernel on another stream would run before its input exists.
            torch.cuda._sleep(500_000_000)  # noqa: SLF001 (PyTorch has no public way to stall a stream)
            actual = robot.forward_dynamics(q + shift, *given[1:])
            with torch.no_grad():  # the second time, this is a remembered launch
                repeated = robot.forward_dynamics(q + shift, *given[1:])
            assert shift or not stream.query()
            gradients = torch.autograd.grad(actual.sum(), given)
        torch.cuda.synchronize()
        if shift:
            del actual, repeated, gradients  # so that the second round finds their memory free
    assert (actual.device, actual.dtype) == (given[0].device, dtype) and torch.equal(actual, repeated)
    for a, b in zip(
        [actual, *gradients], [expected, *torch.autograd.grad(expected.sum(), on_cpu)], strict=True
    ):
        assert_close(a.detach().cpu().numpy(), b.detach().numpy(), tolerance)


@needs_gpu
def test_cupy_arrays():
    cupy, robot = pytest.importorskip("cupy"), aw.load("panda")
    q = np.random.default_rng(0).normal(size=(100, 7))
    with cupy.cuda.Stream(non_blocking=True):
        actual = robot.inverse_dynamics(cupy.asarray(q), q[0], cupy.asarray(q)[::-1]).get()
    assert_close(actual, robot.inverse_dynamics(q, q[0], q[::-1]), 1e-10)


def test_ctrl_c_in_a_kernel_stays_a_keyboard_interrupt(monkeypatch):
    arm, (q,) = aw.two_link(), tensors((2,))
    energy = arm.potential_energy(q)
    monkeypatch.setattr(Operation, "run", lambda *_: signal.raise_signal(signal.SIGINT))
    for call in energy.backward, lambda: arm.pose(q), lambda: torch.func.jacfwd(arm.pose)(q):
        with pytest.raises(KeyboardInterrupt):
            call()
