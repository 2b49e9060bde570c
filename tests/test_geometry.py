import math

import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hypcbm_nb as hc
from hypcbm_nb.geometry import activation
from hypcbm_nb.geometry.disk import project, tree_layout

mpmath.mp.dps = 60
curvatures, seeds = st.sampled_from([0.01, 0.1, 1.0, 4.0]), st.integers(0, 10_000)
scales = st.sampled_from([0.01, 0.3, 3.0])


def points(seed, count, scale, dimension=5):
    return scale * torch.randn(count, dimension, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def exact_length(x, y, c):
    """√c times the distance, at 60 digits."""
    x, y = ([mpmath.mpf(value) for value in point.tolist()] for point in (x, y))
    x0, y0 = (mpmath.sqrt(1 / mpmath.mpf(c) + mpmath.fdot(p, p)) for p in (x, y))
    return mpmath.acosh(c * (x0 * y0 - mpmath.fdot(x, y)))


def law_of_cosines(z, v, c):
    """π minus the angle at v of the triangle (origin, v, z)."""
    a, b, opposite = exact_length(0 * v, v, c), exact_length(v, z, c), exact_length(0 * z, z, c)
    cosine = (mpmath.cosh(a) * mpmath.cosh(b) - mpmath.cosh(opposite)) / (mpmath.sinh(a) * mpmath.sinh(b))
    return float(mpmath.re(mpmath.pi - mpmath.acos(cosine)))


@given(seeds, curvatures, scales, scales)
def test_angle_and_distance_match_the_law_of_cosines(seed, c, image_scale, concept_scale):
    z, v = points(seed, 1, image_scale), points(seed + 1, 1, concept_scale)
    assert hc.exterior_angle(z, v, c).item() == pytest.approx(law_of_cosines(z[0], v[0], c), abs=1e-9)
    assert hc.distance(z, v, c).item() == pytest.approx(float(exact_length(z[0], v[0], c)) / math.sqrt(c), abs=1e-9)


@given(seeds, curvatures, st.sampled_from([-2.0, 0.5, 1.001, 3.0]), st.sampled_from([1e-3, 1e-6, 1e-9]))
def test_the_angle_keeps_its_digits_near_the_axis(seed, c, stretch, offset):
    v = points(seed, 1, 0.3)
    z = stretch * v + points(seed + 1, 1, offset)
    assert hc.exterior_angle(z, v, c).item() == pytest.approx(law_of_cosines(z[0], v[0], c), abs=1e-9)


@given(seeds, curvatures)
def test_the_aperture_follows_from_the_distance_to_the_origin(seed, c):
    v = points(seed, 1, 1.0)
    exact = mpmath.asin(min(2 * mpmath.mpf(0.04) / mpmath.sinh(exact_length(0 * v[0], v[0], c)), 1 - 1e-6))
    assert hc.half_aperture(v, c).item() == pytest.approx(float(exact), abs=1e-9)


@given(seeds, curvatures, st.sampled_from([0.01, 0.3, 1.0]), st.floats(0, 1))
def test_maps_invert_and_geodesics_are_shortest(seed, c, scale, t):
    x, y = points(seed, 3, scale), points(seed + 1, 3, scale)
    close = lambda a, b: torch.allclose(a, b, rtol=0, atol=1e-9)  # noqa: E731
    assert close(hc.log_map(hc.exp_map(x, c), c), x)
    assert close(hc.distance(0 * x, hc.exp_map(x, c), c), x.norm(dim=1))
    assert close(hc.inner_product(x, x, c), torch.tensor(-1 / c, dtype=x.dtype))
    between, whole = hc.geodesic(x, y, t, c), hc.distance(x, y, c)
    assert close(hc.distance(x, between, c), t * whole) and close(hc.distance(between, y, c), (1 - t) * whole)
    p, q = hc.to_poincare(x, c), hc.to_poincare(y, c)
    stretch = 2 * (p - q).square().sum(1) / ((1 - p.square().sum(1)) * (1 - q.square().sum(1)))
    assert close(hc.from_poincare(p, c), x) and close(torch.acosh(1 + stretch) / math.sqrt(c), whole)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("image", "concept"), [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (0.5, 1), (-1, 1)])
def test_degenerate_points_have_finite_values_and_gradients(dtype, image, concept):
    z, v = ((scale * torch.tensor([[0.3, -0.2, 0.1]], dtype=dtype)).requires_grad_() for scale in (image, concept))
    values = [
        hc.exterior_angle(z, v, 0.1),
        hc.half_aperture(v, 0.1),
        hc.cone_activation(z, v, curvature=0.1),
        hc.distance(z, v, 0.1),
        hc.geodesic(z, v, 0.3, 0.1),
        hc.exp_map(z, 0.1),
        hc.log_map(z, 0.1),
    ]
    total = sum(value.sum() for value in values)
    assert total.isfinite() and all(gradient.isfinite().all() for gradient in torch.autograd.grad(total, [z, v]))


def test_gradients_match_finite_differences():
    z, v = points(0, 4, 0.4).requires_grad_(), points(1, 3, 0.3).requires_grad_()
    assert torch.autograd.gradcheck(lambda z, v: hc.cone_activation(z, v, 9.0, curvature=0.1), (z, v))


def test_the_apex_is_the_concept():
    parent, child = torch.tensor([[0.3, 0.0]]), torch.tensor([[0.6, 0.01]])
    assert hc.exterior_angle(child, parent, 0.1) < 0.1 and hc.exterior_angle(parent, child, 0.1) > 3


def test_the_fused_kernel_matches_float64_in_any_block_size():
    z, v = points(0, 2100, 0.1, 32), points(1, 520, 0.06, 32)
    z[0], z[1], z[2], v[3] = v[0], 2 * v[1], 0, 0
    z, v = z.float(), v.float()
    exact = (2.5 - hc.exterior_angle(z.double(), v.double(), 0.1) / hc.half_aperture(v.double(), 0.1)).relu()
    assert len(z) * len(v) >= activation._FUSE_FROM and 0.1 < (exact > 0).float().mean() < 0.9
    for block in (100, 4096):
        assert (hc.cone_activation(z, v, 2.5, curvature=0.1, block=block) - exact).abs().max() < 1e-4


@pytest.mark.parametrize("compiled", [False, True])
def test_the_accelerator_route_matches_float64(monkeypatch, compiled):
    if not compiled:
        monkeypatch.setattr(activation, "_compiled_margin", lambda device: activation._margin)
    z, v = points(0, 300, 0.1, 32), points(1, 50, 0.06, 32)
    z[:50], z[150:200], z[299], v[3] = v, 2 * v, 0, 0
    z, v = z.float().double(), v.float().double()
    result = activation._fused_by_torch(z.float(), v.float(), 2.5, 0.1, hc.half_aperture(v.float(), 0.1), 128)
    assert (result - hc.cone_activation(z, v, 2.5, curvature=0.1)).abs().max() < 1e-4


def test_bad_shapes_and_curvatures_are_refused():
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 4\)"):
        hc.exterior_angle(torch.ones(2, 3), torch.ones(2, 4), 0.1)
    with pytest.raises(ValueError, match="curvature"):
        hc.exp_map(torch.ones(2, 3), -1)


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40))
def test_a_tree_is_laid_out_inside_the_disk_without_collisions(choices):
    places = tree_layout([0] + [choice % min(node, 8) for node, choice in enumerate(choices, 1)])
    assert max(map(abs, places)) < 1 and len(set(places)) == len(places)


def test_the_projection_keeps_the_order_of_norms():
    cloud = points(0, 50, 0.2)
    radii = torch.tensor([abs(place) for place in project(cloud).places])
    assert torch.equal(radii.argsort(), cloud.norm(dim=1).argsort())
