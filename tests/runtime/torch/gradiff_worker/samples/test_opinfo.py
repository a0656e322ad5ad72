"""Reading OpInfo copes with the entries of older releases, and with an entry that is broken."""

import types
import unittest
from unittest import mock

import torch

from gradiff_worker.samples import opinfo


def entry_without_flags(name):
    sample = types.SimpleNamespace(input=torch.ones(2, 3), args=(), kwargs={})
    return types.SimpleNamespace(
        name=name,
        op=getattr(torch, name),
        sample_inputs=lambda *_: [sample],
        supports_dtype=lambda dtype, _: dtype == torch.float32,
        supported_backward_dtypes=lambda _: set(),
    )


class Entries(unittest.TestCase):
    def read(self, *entries):
        wire = mock.Mock()
        database = types.SimpleNamespace(op_db=entries)
        name = "torch.testing._internal.common_methods_invocations"
        with mock.patch.dict("sys.modules", {name: database}):
            self.assertEqual(opinfo.send_ops(wire, {"first": 0, "device": "cpu"}), {})
        messages = [call.args[0] for call in wire.send.call_args_list]
        return {each["op"]["name"]: each["op"] for each in messages if each["type"] == "op"}

    def test_an_entry_need_not_say_whether_its_results_are_arbitrary(self):
        ops = self.read(entry_without_flags("sin"), entry_without_flags("empty_like"))
        self.assertFalse(ops["torch.sin"]["is_structure_only"])
        self.assertTrue(ops["torch.empty_like"]["is_structure_only"])

    def test_a_sample_that_states_its_dtype_keeps_it(self):
        entry = entry_without_flags("_softmax_backward_data")
        x = torch.ones(2, 3)
        sample = types.SimpleNamespace(input=x, args=(x.clone(), 0, torch.float32), kwargs={})
        entry.sample_inputs, entry.supports_dtype = lambda *_: [sample], lambda *_: True
        (op,) = self.read(entry).values()
        self.assertEqual({variant[0] for variant in op["samples"][0]["variants"]}, {"float32"})

    def test_a_broken_entry_costs_only_its_own_op(self):
        ops = self.read(types.SimpleNamespace(name="cos"), entry_without_flags("sin"))
        self.assertIn("supports_dtype", ops["torch.cos"]["limitation"])
        self.assertEqual(len(ops["torch.sin"]["samples"]), 1)


if __name__ == "__main__":
    unittest.main()
