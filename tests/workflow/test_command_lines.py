import json
import os
import subprocess
import sys

import pytest

from quickset.workflow.command_lines import _quoted_for_cmd, shell_words

WORDS = {
    "C:\\data\\rows.csv": "C:\\data\\rows.csv",
    "": '""',
    "my rows\\": '"my rows\\\\"',
    "a,b": '"a,b"',
    "it's": '"it\'s"',
    '{"a&b": 1}': '"{""a&b"": 1}"',
    'a\\"|b': '"a\\\\""|b"',
    "%PATH% 5%": '%"PATH"%" 5"%',
    "$x>y^": '$"x>y^"',
}


def test_quoting_for_cmd():
    assert {word: _quoted_for_cmd(word) for word in WORDS} == WORDS
    assert _quoted_for_cmd("a\nb").isprintable()


@pytest.mark.parametrize("word", WORDS)
def test_this_systems_shell_reads_a_word_back(word, tmp_path):
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = shell_words([sys.executable, "show.py", word, "end"])
    done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == [word, "end"] and os.listdir(tmp_path) == ["show.py"]
