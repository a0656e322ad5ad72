"""A sample of a large tensor keeps every kind of difference that the whole tensor has."""

import unittest

import torch

from gradiff_worker.observing.sampling import pick_samples


def sample_of(eager, compiled):
    return pick_samples({"t": eager}, {"t": compiled})["t"]


class Sampling(unittest.TestCase):
    def setUp(self):
        self.eager = torch.randn(1000, 700, generator=torch.Generator().manual_seed(0))

    def test_one_wrong_element_among_rounding_errors_is_a_suspect(self):
        for wrong in (100.0, torch.nan, -torch.inf):
            compiled = self.eager.bfloat16().float()
            compiled[987, 654] = wrong
            sample = sample_of(self.eager, compiled)
            self.assertIn(987 * 700 + 654, sample.indices[-sample.suspects :])
            self.assertLess(len(sample.indices), 20_000)

    def test_the_even_part_reaches_every_column(self):
        sample = sample_of(self.eager, self.eager)
        self.assertEqual((sample.suspects, len((sample.indices % 700).unique())), (0, 700))

    def test_zeros_do_not_crowd_out_the_rows_that_have_values(self):
        self.eager[5:] = 0
        self.assertTrue(sample_of(self.eager, self.eager * 1.01).eager.all())

    def test_small_tensors_and_other_shapes_get_no_sample(self):
        eager = {"small": torch.ones(9), "other": self.eager}
        self.assertEqual(pick_samples(eager, {"small": torch.zeros(9), "other": self.eager.T}), {})


if __name__ == "__main__":
    unittest.main()
