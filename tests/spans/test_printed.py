import pytest

from spanloom.spans.printed import read_printed


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'a': None, 'b': True, 'c': -1.5, 'd': (1, 2)}", {"a": None, "b": True, "c": -1.5, "d": [1, 2]}),
        ("[Message(role='user', content=\"it's\\n\")]", [{"role": "user", "content": "it's\n"}]),
        ("Message(_role=<Role.USER: 'user'>, size=<Size.BIG: 2>)", {"role": "user", "size": 2}),
        ("Content(\n  parts=[\n    Part(text='Hi'),\n  ]\n)", {"parts": [{"text": "Hi"}]}),
        ("{'text': \"<Role.USER: 'user'>\"}", {"text": "<Role.USER: 'user'>"}),
        ("Tool(name='look', function=<function main.<locals>.look at 0x7f>)", {"name": "look", "function": None}),
    ],
)
def test_a_printed_value_is_read_as_data(text, value):
    assert read_printed(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "Hello (it's me)",
        '{"json": true}',
        "{'cut': 'in the mid",
        "{'a': <Client object at 0x7f>}",
        "{'a': open('file').read()}",
        "{'a': name}",
        "{'a': b'bytes'}",
        "{'a': 1e999}",
        "{'a': -'text'}",
        "{'a': 1, **rest}",
        "{'a': '\0'}",
        pytest.param("{'a': " + "9" * 5000 + "}", id="long number"),
        pytest.param("{'a': " * 150 + "1" + "}" * 150, id="deep"),
        pytest.param("{'a': " * 100_000, id="very deep"),
        pytest.param("{'a': " + "-" * 100_000 + "1}", id="many signs"),
        pytest.param("{'a': " + "1+" * 100_000 + "1}", id="long sum"),
    ],
)
def test_anything_else_stays_as_it_is(text):
    assert read_printed(text) is text


def test_reading_warns_of_nothing(recwarn):
    assert read_printed(r"{'path': 'C:\data'}") == {"path": "C:\\data"}
    assert not recwarn
