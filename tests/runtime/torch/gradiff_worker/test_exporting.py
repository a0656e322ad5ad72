"""The stand-in for `torch.compile` keeps what `torch.export` promises, and declines the rest."""

import unittest

import torch

from gradiff_worker.backends.exporting import NotExportedError, compile_by_export


def exported(function):
    return compile_by_export(function, backend="export")


class Exporting(unittest.TestCase):
    def test_a_write_and_a_returned_view_reach_the_caller(self):
        x = torch.ones(2)
        view = exported(lambda a, factor: a.detach().mul_(factor))(x, factor=3)
        x.add_(1)
        self.assertEqual(view.tolist(), [4, 4])

    def test_a_modules_buffers_are_updated(self):
        norm = torch.nn.BatchNorm1d(2, momentum=1).requires_grad_(False)
        exported(norm)(torch.tensor([[1.0, 2.0], [3.0, 6.0]]))
        self.assertEqual(norm.running_mean.tolist(), [2, 4])

    def test_what_export_is_not_meant_for_is_declined(self):
        x, outer, weight = torch.ones(2), torch.ones(2), torch.ones(2, requires_grad=True)
        for reason, function, arguments in [
            ("no_grad", torch.sin, [x.clone().requires_grad_()]),
            ("no_grad", lambda a: a * weight, [x]),
            ("share no memory", torch.add, [x, x[:]]),
            ("share no memory", lambda a: a.add_(1) * outer, [outer[:]]),
            ("only arguments and buffers", lambda a: outer.add_(a) * 2, [x]),
            ("a tensor's values", lambda a: a + 1 if a.sum() > 0 else a, [x]),
        ]:
            with self.subTest(reason), self.assertRaisesRegex(NotExportedError, reason):
                exported(function)(*arguments)


if __name__ == "__main__":
    unittest.main()
