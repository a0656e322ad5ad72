"""Every entry of the noise table must be well formed, and must have an effect in the worker.

tests/runtime/native/eager/noise_table_test.cpp checks the native engines' reader of the table.
"""

import collections
import dataclasses
import json
import unittest
from unittest import mock

import torch

from gradiff_worker.float64.noise import classes, gpu_amounts, table
from gradiff_worker.float64.noise.amounts import Amounts, amounts_for
from support import OnGpu, runs_of

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def repeated(names):
    return [name for name, count in collections.Counter(names).items() if count > 1]


class Format(unittest.TestCase):
    def test_no_key_or_op_appears_twice_because_only_one_would_count(self):
        def check_keys(pairs):
            self.assertEqual(repeated(key for key, _ in pairs), [])
            return dict(pairs)

        content = json.loads(table.FILE.read_text(), object_pairs_hook=check_keys)
        self.assertEqual(set(content), {"about", "constants", "classes"})
        ops = [op for entry in content["classes"].values() for op in entry.get("ops", ())]
        self.assertEqual(repeated(ops), [])

    def test_each_class_has_only_known_fields_of_the_right_types(self):
        types = {"about": str, "extends": str, "noise": dict, "native_omits": list, "ops": list}
        kinds = {field.name: field.type for field in dataclasses.fields(Amounts)}
        for name, entry in table.CLASSES.items():
            with self.subTest(name):
                self.assertIn("about", entry)
                for field, value in entry.items():
                    self.assertIsInstance(value, types[field])
                for kind, value in entry.get("noise", {}).items():
                    self.assertIsInstance(value, bool if kinds[kind] is bool else dict)
                self.assertLessEqual(set(entry.get("native_omits", ())), set(table.noise_of(name)))

    def test_each_op_exists_under_the_name_that_the_worker_looks_up(self):
        listed = [*table.CLASS_BY_OP, *gpu_amounts._FLUSHING_OPS]
        listed += [*gpu_amounts._OPS_WITH_PRODUCTS, *gpu_amounts._OTHER_CONVOLUTIONS]
        for name in listed:
            with self.subTest(name):
                packet = getattr(torch.ops.aten, name)
                self.assertEqual(classes.name_of(getattr(packet, packet.overloads()[0])), name)

    def test_each_class_is_used_and_the_gpu_model_names_only_real_classes(self):
        # The noise table groups ops into classes. Only three classes may list no ops, because
        # `classes.class_of` and `classes.class_of_call` assign ops to those in code.
        without_ops = {name for name, entry in table.CLASSES.items() if not entry.get("ops")}
        self.assertEqual(without_ops, {"accumulation", "function", "fused"})
        named = {*gpu_amounts._FLUSHING_CLASSES, *gpu_amounts._PRODUCT_CLASSES}
        self.assertLessEqual(named, set(table.CLASSES))


class Effects(OnGpu):
    def test_each_size_changes_the_noise_of_its_class_for_some_dtype(self):
        def amounts(name):
            return [amounts_for.__wrapped__(name, dtype) for dtype in DTYPES]

        for name, entry in table.CLASSES.items():
            for kind, size in entry.get("noise", {}).items():
                if isinstance(size, bool):
                    continue
                self.assertTrue(size, f"{name}.{kind} has no units")
                before = amounts(name)
                for unit, count in size.items():
                    with self.subTest(f"{name}.{kind}.{unit}"):
                        self.assertGreater(count, 0)
                        with mock.patch.dict(size, {unit: count * 2}):
                            self.assertNotEqual(amounts(name), before)

    def test_no_class_has_noise_by_value_that_random_noise_would_replace(self):
        for name in table.CLASSES:
            kinds = set(table.noise_of(name))
            self.assertFalse("by_value" in kinds and kinds & {"operands", "results"}, name)

    def test_each_constant_changes_the_runs(self):
        self.change(torch.backends.cuda.matmul, "allow_tf32", True)
        x = torch.randn(16, 16)

        def runs():
            return torch.stack(runs_of(lambda: [x @ x, (x.half() @ x.half()).tanh()], runs=17))

        before = runs()
        self.assertTrue(torch.equal(runs(), before))
        for name, value in dataclasses.asdict(table.CONSTANTS).items():
            changed = dataclasses.replace(table.CONSTANTS, **{name: value * 2})
            with self.subTest(name), mock.patch.object(table, "CONSTANTS", changed):
                self.assertFalse(torch.equal(runs(), before))


if __name__ == "__main__":
    unittest.main()
