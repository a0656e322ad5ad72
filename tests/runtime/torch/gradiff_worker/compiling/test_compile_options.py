"""How gradiff's choice of backend and mode overrides a script's arguments to `torch.compile`."""

import unittest

from gradiff_worker.compiling.options import CompileOptions


class Overriding(unittest.TestCase):
    def test_only_a_backend_that_takes_inductors_options_keeps_them(self):
        given = {"backend": "eager", "mode": "max-autotune"}
        self.assertEqual(CompileOptions("inductor").overridden(given)["mode"], "max-autotune")
        self.assertEqual(
            CompileOptions("aot_eager").overridden(given),
            {"backend": "aot_eager", "mode": None, "options": None},
        )

    def test_a_dropped_option_is_left_out_but_still_reported(self):
        options = CompileOptions(dropped=["dynamic", "a"])
        kept = options.overridden({"dynamic": True, "options": {"a": 1, "b": 2}})
        self.assertEqual(kept, {"options": {"b": 2}})
        self.assertEqual(options.options_named, {"dynamic": "True", "a": "1", "b": "2"})

    def test_a_function_or_an_unknown_name_is_the_scripts_own_backend(self):
        for backend, is_own in [(None, False), ("aot_ts", False), ("mine", True), (print, True)]:
            options = CompileOptions()
            options.note_backend({"backend": backend})
            self.assertEqual(options.names_own_backend(), is_own, backend)


if __name__ == "__main__":
    unittest.main()
