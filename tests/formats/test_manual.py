import re
from pathlib import Path


def test_the_examples_print_what_their_comments_say(capsys):
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")
    printed = re.compile(r"^print\(.*\)  # (.*)$", re.MULTILINE)
    code = "\n".join(filter(printed.search, re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    exec(code, {})
    expected = printed.findall(code)
    assert expected
    assert capsys.readouterr().out.splitlines() == expected
