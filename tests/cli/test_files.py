"""Commands cope with untrusted folders, newer file formats, failed writes and killed runs."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from xml.etree import ElementTree

from cases import AGREES, PLANTED_CAMPAIGN, PLANTED_DETACH, chain

from support import GRADIFF, ROOT, CommandTest, wait_until


class UntrustedFolder(CommandTest):
    ID = "cc22cfc558f1"
    COMPILER = "torch._inductor.config.cpp.cxx"

    def set_config(self, name, value):
        shutil.copytree(ROOT / "tests/formats/1/campaign", self.folder / "out", dirs_exist_ok=True)
        file = self.folder / "out/findings" / self.ID / "finding.json"
        config = [{"name": name, "value": value}]
        file.write_text(json.dumps(json.loads(file.read_text()) | {"config": config}))

    def test_no_command_takes_a_program_or_code_from_a_finding(self):
        for name, value in [
            (self.COMPILER, '"./cxx"'),
            ("torch._inductor.config.epilogue_fusion", "print(1)"),
            ("print(1)\ntorch._inductor.config.epilogue_fusion", "False"),
        ]:
            self.set_config(name, value)
            for command in [
                ("replay", "out"),
                ("reduce", f"out/findings/{self.ID}/case.prog"),
                ("triage", "out", "--python", "python3"),
                ("triage", "out", "--promote", self.ID, "--to", "kept"),
            ]:
                with self.subTest(name=name, command=command):
                    self.assertIn("not taken from a file", self.gradiff(*command, status=2).stderr)

    def test_a_merge_keeps_the_setting_as_data(self):
        self.set_config(self.COMPILER, '"./cxx"')
        self.assertIn(
            "only with --config", self.gradiff("merge", "--out=all", "out", status=0).stderr
        )
        self.assertIn(self.COMPILER, self.gradiff("replay", "all", status=2).stderr)

    def test_the_command_line_may_give_the_setting(self):
        self.set_config(self.COMPILER, '"./cxx"')
        options = ("--promote", self.ID, "--to", "kept", "--config", "cpp.cxx=g++")
        self.gradiff("triage", "out", *options, status=0)
        kept = json.loads((self.folder / "kept" / self.ID / "finding.json").read_text())
        self.assertEqual(kept["config"], [{"name": self.COMPILER, "value": '"g++"'}])

    def test_a_known_cause_may_not_name_a_program(self):
        cause = {"name": "a", "recognise": {"kind": "value", "cured_by": "cpp.cxx=./cxx"}}
        self.write("known.json", json.dumps({"format": 1, "causes": [cause]}))
        result = self.gradiff(
            "replay", self.write("a.prog", AGREES), "--known=known.json", status=2
        )
        self.assertIn("only --config may give it", result.stderr)


class NewerFormat(CommandTest):
    def assert_kept(self, name, text, *command):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        self.assertIn("newer gradiff", self.gradiff(*command, status=2).stderr)
        self.assertEqual(file.read_text(), text)

    def test_is_not_overwritten_by_reduce_promote_or_generate(self):
        reduce = ("reduce", self.write("a.prog", chain(1)), *PLANTED_DETACH, "--out")
        self.assert_kept("a/finding.json", '{"format": 2}', *reduce, "a")
        self.assert_kept("b/case.prog", "gradiff 2\n", *reduce, "b")
        self.assert_kept("c/1-00000.prog", "gradiff 2\n", "generate", "--seed=1", "--out=c")
        first = self.json("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)["findings"][0]["id"]
        promote = ("triage", "out", "--promote", first, "--to", "d")
        self.assert_kept(f"d/{first}/finding.json", '{"format": 2}', *promote)

    def test_a_campaign_leaves_the_finding_and_keeps_its_divergence_pending(self):
        self.gradiff("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)
        files = list(self.folder.glob("out/findings/*/finding.json"))
        for file in files:
            file.write_text('{"format": 2}')
        shutil.rmtree(self.folder / "out/corpus")
        report = self.json("fuzz", "--out=out", *PLANTED_CAMPAIGN, "--fail-on=new", status=1)
        self.assertGreater(report["pending"], 0)
        self.assertEqual({file.read_text() for file in files}, {'{"format": 2}'})


class Writes(CommandTest):
    def setUp(self):
        super().setUp()
        self.replay = ("replay", self.write("a.prog", AGREES), "--backend=native")

    def run_into(self, stdout, *command):
        return subprocess.run(
            command, cwd=self.folder, stdout=stdout, stderr=subprocess.PIPE, text=True
        )

    def test_lost_standard_output_is_an_error(self):
        for command in [
            self.replay,
            (*self.replay, "--json"),
            ("--help",),
            ("fuzz", "--help"),
            ("ops",),
            ("generate", "--seed=1"),
            ("fuzz", "--backend=native", "--runs=1", "--jobs=1"),
        ]:
            for redirection in (">/dev/full", ">&-"):
                with self.subTest(command=command, redirection=redirection):
                    script = f'exec "$@" {redirection}'
                    result = self.run_into(None, "sh", "-c", script, "-", GRADIFF, *command)
                    self.assertEqual(result.returncode, 3, result.stderr)
                    self.assertIn("cannot write to standard output", result.stderr)

    def test_a_closed_pipe_ends_gradiff_quietly(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "w") as pipe:
            result = self.run_into(pipe, GRADIFF, "generate", "--seed=1")
        self.assertEqual((result.returncode, result.stderr), (-signal.SIGPIPE, ""))

    def test_a_device_is_written_to_and_not_replaced(self):
        (self.folder / "full").symlink_to("/dev/full")
        self.assertIn("No space", self.gradiff(*self.replay, "--junit=full", status=3).stderr)
        self.assertTrue((self.folder / "full").is_symlink())

    def test_a_lost_record_is_an_error(self):
        options = ("--backend=native", "--runs=3", "--jobs=1", "--record=missing/record")
        self.assertIn(
            "cannot write missing/record", self.gradiff("fuzz", *options, status=3).stderr
        )

    def test_junit_is_xml_for_any_file_name(self):
        self.write(os.fsdecode(b"caf\xe9 \xef\xbf\xbf\x01<.prog"), AGREES)
        self.run_into(
            subprocess.DEVNULL, GRADIFF, "replay", ".", "--backend=native", "--junit=junit.xml"
        )
        names = [
            case.get("name")
            for case in ElementTree.parse(self.folder / "junit.xml").iter("testcase")
        ]
        self.assertEqual(names, ["./a.prog", r"./caf\xe9 \xef\xbf\xbf <.prog"])

    def test_a_merge_does_not_copy_its_own_copies(self):
        self.gradiff("fuzz", "--out=out", *PLANTED_CAMPAIGN, status=0)
        (self.folder / "link").symlink_to("out/corpus")
        for inside in ("out/corpus/all", "out/corpus", "out/findings/all/", "link/all"):
            result = self.gradiff("merge", "--out", inside, "out", status=2)
            self.assertIn("among the files to merge", result.stderr)
        self.assertEqual(list(self.folder.glob("out/*/all")), [])
        self.assertEqual(
            self.json("merge", "--out=out/corpus-all", "out", status=0)["programs"], 40
        )


class TemporaryFolders(CommandTest):
    def test_a_later_run_removes_only_the_folder_of_a_killed_run(self):
        tmp = self.plain_folder()
        environment = os.environ | {"TMPDIR": str(tmp)}
        # This fake Python never answers, and exits when gradiff closes its socket. Unlike the real
        # Python launcher, it does not delete gradiff's temporary folder as it exits. That imitates
        # a run in which both gradiff and the launcher were killed.
        self.write("python", '#!/bin/sh\ntouch "$4/started"\nexec cat <&3\n').chmod(0o755)
        command = [GRADIFF, "doctor", "--python", self.folder / "python"]
        process = subprocess.Popen(command, env=environment)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        wait_until(lambda: list(tmp.glob("gradiff-*/started")))
        (live,) = tmp.iterdir()
        # gradiff deletes the temporary folders of killed runs. It must spare a user's folder with a
        # similar name, and must not follow a symbolic link to a folder that looks abandoned.
        (tmp / "gradiff-output").mkdir()
        shutil.copytree(live, tmp / "copy")
        (tmp / "gradiff-linked").symlink_to("copy")
        others = set(tmp.iterdir()) - {live}

        def left_after_a_run():
            subprocess.run([GRADIFF, "ops"], env=environment, stdout=subprocess.DEVNULL, check=True)
            return set(tmp.iterdir())

        self.assertEqual(left_after_a_run(), others | {live})
        process.kill()
        process.wait()
        self.assertTrue(live.exists())
        self.assertEqual(left_after_a_run(), others)
        self.assertTrue((tmp / "copy/started").exists())


if __name__ == "__main__":
    unittest.main()
