"""The float64 runs allow for every valid result of an op, and stay strict about what is unique."""

import unittest

import torch

from gradiff_worker.float64.runs import Float64Runs
from support import Float64Test, is_inside, runs_of


class Factorisations(Float64Test):
    def test_a_factor_may_change_its_sign_but_the_product_may_not(self):
        x = torch.randn(5, 4)

        def svd():
            u, _, vh = torch.linalg.svd(x, full_matrices=False)
            return u, u @ vh

        u, product = svd()
        runs_of_u, runs_of_product = runs_of(svd, runs=33)
        self.assertTrue(is_inside(u * torch.tensor([1, -1, 1, -1]), runs_of_u))
        self.assertTrue(is_inside(product, runs_of_product))
        self.assertFalse(is_inside(product * 1.001, runs_of_product))

    def test_the_gradient_of_a_loss_that_ignores_signs_stays_narrow(self):
        x = torch.randn(4, 4, requires_grad=True)
        weights = torch.randn(4, 4)

        def gradient():
            vectors = torch.linalg.eigh(x + x.mT).eigenvectors
            return torch.autograd.grad((vectors.square() * weights).sum(), x)[0]

        runs = runs_of(gradient, runs=33)
        self.assertTrue(is_inside(gradient(), runs))
        self.assertFalse(is_inside(gradient() * 1.01, runs))

    def test_eigenvalues_may_come_in_any_order(self):
        x = torch.diag(torch.tensor([1.0, 2.0, 3.0]))
        runs = runs_of(lambda: torch.linalg.eigvals(x).real, runs=33)
        self.assertEqual(set(runs[:, 0].round().tolist()), {1, 2, 3})

    def test_ill_conditioning_widens_the_envelope(self):
        def spread(smallest):
            q = torch.linalg.qr(torch.randn(4, 4)).Q
            x = q @ torch.diag(torch.tensor([1, 1, 1, smallest])) @ q.mT
            runs = runs_of(lambda: torch.linalg.inv(x))
            return float((runs[1:] - runs[0]).abs().max() / runs[0].abs().max())

        self.assertLess(spread(1.0), 1e-5)
        self.assertGreater(spread(1e-4), 1e-3)


class UnspecifiedResults(Float64Test):
    def test_only_indices_among_equal_elements_are_left_unjudged(self):
        tied, distinct = torch.tensor([1.0, 1.0, 0.0]), torch.tensor([2.0, 1.0, 0.0, 0.0])
        with Float64Runs(range(3), lambda: True) as float64:
            results = [*tied.sort(), tied.sort(stable=True)[1], distinct.topk(2)[1]]
        unjudged = [bool(float64.unfollowed_in(result)) for result in results]
        self.assertEqual(unjudged, [False, True, False, False])

    def test_only_a_cast_that_overflows_is_left_unjudged(self):
        x = torch.tensor([-0.5, 200.0])
        with Float64Runs(range(3), lambda: True) as float64:
            results = [x.byte(), x.char(), x.sum(dtype=torch.int8), (x / 0).long(), (x / 0).bool()]
        unjudged = [bool(float64.unfollowed_in(result)) for result in results]
        self.assertEqual(unjudged, [False, True, True, True, False])


class LazyTensors(Float64Test):
    def test_a_kernel_that_conjugates_is_right(self):
        x = torch.randn(4, 2, dtype=torch.complex64)
        runs = runs_of(lambda: torch.linalg.pinv(x) @ x)
        torch.testing.assert_close(runs[0], torch.eye(2, dtype=torch.complex128))

    def test_a_gradient_of_zeros_without_memory_is_read_as_zeros(self):
        x = torch.randn(4, requires_grad=True)
        runs = runs_of(lambda: torch.autograd.grad((x.sgn() + x).sum(), x)[0])
        self.assertEqual(runs[0].tolist(), [1, 1, 1, 1])


if __name__ == "__main__":
    unittest.main()
