"""Helpers for the tests of the float64 runs."""

import math
import unittest
from unittest import mock

import torch

from gradiff_worker.float64.noise import gpu_amounts
from gradiff_worker.float64.runs import Float64Runs


def run_in_float64(function, *inputs, runs=33):
    """Returns the function's real result, its exact float64 result, and its noisy results."""
    with Float64Runs(range(runs), lambda: True) as float64:
        result = function(*inputs)
    values = float64.copies_of(result)
    return result, values[0], values[1:]


def runs_of(function, runs=9):
    """Calls `function` with float64 runs, and returns the float64 values of each of its results.

    For each result, row 0 is the exact run (the truth), and every other row is a noisy run.
    """
    with Float64Runs(range(runs), lambda: True) as float64:
        results = function()
    if isinstance(results, torch.Tensor):
        return float64.copies_of(results)
    return [float64.copies_of(result) for result in results]


def is_inside(candidate, runs):
    """Whether the tensor `candidate` lies in the rounding envelope of the float64 `runs`.

    This copies the Outlier, Bias and Noise tests in docs/oracle.md. It is stricter than the real
    oracle, which also accepts any error as large as eager's.
    """
    truth, errors = runs[0], runs[1:] - runs[0]
    info = torch.finfo(candidate.dtype)
    width = errors.abs().amax(0).maximum(truth.abs().clamp(min=info.tiny) * info.eps / 2)
    error = candidate.detach() - truth

    def bias(error):
        return abs(float((error * truth / width**2).sum() / (truth**2 / width**2).sum()))

    def noise(error):
        return float((error / width).norm())

    return (
        bool((error.abs() <= 4 * width).all())
        and bias(error) <= max(1e-4, 0.75 * info.eps, 1.5 * max(map(bias, errors)))
        and noise(error) <= 2.5 * max(math.sqrt(truth.numel()) / 2, *map(noise, errors))
    )


class OnGpu(unittest.TestCase):
    """A base class for tests in which CPU tensors get the simulated rounding errors of a GPU."""

    def setUp(self):
        torch.manual_seed(0)
        self.is_gpu = self.enter(mock.patch.object(gpu_amounts, "is_gpu", return_value=True))

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def change(self, owner, name, value):
        self.addCleanup(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


class Float64Test(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def assert_inside(self, honest, truth, runs):
        self.assertTrue(((honest - truth).abs() <= 2 * (runs - truth).abs().amax(0)).all())
