import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import Loss, Losses
from spanloom.redaction import Redactor

# Put together here, so that scanners of source code do not take them for leaks.
TAIL = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"
KEY, CARD, EMAIL = f"sk-proj-{TAIL}", "4242424242424242", "ann.o'neil+x@mail.example.co.uk"
PEM = "-----BEGIN RSA {0}-----\n{1}\n{1}==\n-----END RSA {0}-----".format("PRIVATE KEY", TAIL)
BUILT_IN, PUNCTUATION = Redactor(), Redactor([r'[",:\\]\S'])


def redact(text, redactor=BUILT_IN, **options):
    losses = Losses()
    return redactor.text(text, losses, **options), losses.get(Loss.REDACTED, 0)


@pytest.mark.parametrize(
    ("kind", "secret"),
    [
        *[("api_key", prefix + TAIL) for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "AIza", "gsk_")],
        ("api_key", "AKIA" + TAIL[:16].upper()),
        ("api_key", "sk-" + "a" * 40),
        ("api_key", PEM),
        *[("token", prefix + TAIL) for prefix in ("ghp_", "github_pat_", "hf_", "xoxb-1-", "glpat-")],
        ("token", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{TAIL}"),
        *[("email", each) for each in (EMAIL, "jürgen@bücher.de", "a%40example.com", "x@y.io")],
        *[("card", each) for each in (CARD, "5555 5555 5555 4444", "3782-822463-10005", "6011111111111117")],
    ],
)
def test_each_kind_is_replaced_and_counted(kind, secret):
    marker = f"[REDACTED:{kind}]"
    assert redact(f"It is {secret}, 見て{secret}です (or '{secret}').") == (
        f"It is {marker}, 見て{marker}です (or '{marker}').",
        3,
    )
    assert redact(json.dumps({"a": f"one\n{secret}\ttwo"})) == (json.dumps({"a": f"one\n{marker}\ttwo"}), 1)


@pytest.mark.parametrize(
    ("template", "kind"),
    [
        ("Authorization: Bearer {}", "token"),
        ("authorization: Basic {}", "token"),
        ("https://example.com/?access_token={}&page=2", "token"),
        ("GITEA_TOKEN={}\nDEBUG=1", "token"),
        ("postgres://app:{}@db/main", "token"),
        ("export AWS_SECRET_ACCESS_KEY='{}'", "api_key"),
        ('{{ "x-api-key" : "{}", "page": 2}}', "api_key"),
        ('{{"Authorization": "Bearer {}"}}', "token"),
    ],
)
def test_what_announces_a_secret_stays(template, kind):
    assert redact(template.format(TAIL)) == (template.format(f"[REDACTED:{kind}]"), 1)


@pytest.mark.parametrize(
    "text",
    [
        "4242424242424241 fails the Luhn check",
        "1796083326639000003 and 1796083326639 are times, and 9999999999999995 has no issuer",
        f"0.{CARD}, {CARD}.5, call_{CARD}, ab{CARD}, {CARD}{CARD}",
        "42424242-4242-4242-4242-424242424242 01E4RETAD28NNQW265S3QQQ89D +1 124 242 4242",
        "risk-assessment-for-the-whole-quarter, sk-learn-is-a-fine-library",
        "logo@2x.png, react@18.2.0, @decorator, a@b",
        "api_key = os.environ.OPENAI_API_KEY; API_KEY=YOUR_KEY_GOES_HERE; Bearer authentication; max_tokens=100000",
        f'{{"next_page_token": "{TAIL}", "path": "C:\\\\new", "n": 1e400}}',
        f"data:image/png;base64,AAAA/AKIA{TAIL[:16].upper()}/{CARD}+AA==",
    ],
)
def test_lookalikes_survive(text):
    assert redact(text) == (text, 0)


def test_a_card_is_found_among_other_digits():
    assert redact("2024 4242 4242 4242 4242 12/26")[0] == "2024 [REDACTED:card] 12/26"


def test_json_keeps_every_other_byte():
    text = f'{{ "to" :"caf\\u00e9\\nbob\\u0040example.com",\n "card": {CARD}, "n": 1.50, "n": {"9" * 5000}}}'
    expected = text.replace("bob\\u0040example.com", "[REDACTED:email]").replace(CARD, '"[REDACTED:card]"')
    assert redact(text) == (expected, 2)
    assert redact(CARD, is_json=True)[0] == '"[REDACTED:card]"'


def test_json_inside_strings_stays_valid_at_every_level():
    def nested(card, key):
        value = {"card": card, "note": f"😀\n{key}"}
        for _ in range(5):
            value = {"body": json.dumps(value)}
        return json.dumps(value)

    assert redact(nested(int(CARD), KEY)) == (nested("[REDACTED:card]", "[REDACTED:api_key]"), 2)


def test_cut_json_is_unescaped_too():
    text = json.dumps({"a": json.dumps({"b": f"x\n{KEY}\n{EMAIL} and"})})[:-6]
    assert redact(text) == (text.replace(KEY, "[REDACTED:api_key]").replace(EMAIL, "[REDACTED:email]"), 2)


def test_keys_that_are_secrets_stay_distinct():
    redacted = BUILT_IN.value({"a@example.com": 1, "b@example.com": {"a@example.com": 2}}, Losses())
    assert redacted == {"[REDACTED:email]": 1, "[REDACTED:email]#2": {"[REDACTED:email]": 2}}


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"ACME-\d+", "See ACME-17.", "See #."),
        (r"pin (?P<secret>\d{4})", "My pin 1234", "My pin #"),
        (r"^\d{4}$", '{"a": "1234", "b": "12345", "c": 1234}', '{"a": "#", "b": "12345", "c": "#"}'),
        (r"\A[$^]\Q^\E\p{^Greek}\$\z", '["$^x$", "a$^x$"]', '["#", "a$^x$"]'),
        (r"top.*", '["top secret", "rest"]', '["#", "rest"]'),
        (r'"pw": ?"[^"]*"', '{"pw": "x", "user": "y"}', '{"pw": "#", "user": "y"}'),
        (r"\d{4}", '"\\u2014 2014"', '"\\u2014 #"'),
        (r"CORP\\tom", "as CORP\\tom", "as #"),
    ],
)
def test_own_patterns(pattern, text, expected):
    assert redact(text, Redactor([pattern], kinds=[]))[0] == expected.replace("#", "[REDACTED:custom]")


@pytest.mark.parametrize("pattern", ["hunter2(", "(?<=hunter2)x", r"(hunter2)\1", "(hunter2)?"])
def test_a_bad_pattern_is_refused_without_being_quoted(pattern, capfd):
    with pytest.raises(ValueError, match="pattern") as raised:
        Redactor([pattern])
    assert "hunter2" not in str(raised.value) + capfd.readouterr().err


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "a@", "a.", "4", "4242 ", "\\", "\\u005c", "[", '"', "eyJ", "sk-", "://a:"),
        *("password=a(", "curl ", "%25", "\x1b[0m", "+1 2", "DE89 ", "-----BEGIN PRIVATE " + "KEY-----"),
    ],
)
def test_long_runs_finish(unit):
    """Anything quadratic would take minutes here."""
    text = unit * (100_000 // len(unit)) + f" {EMAIL}"
    assert redact(text, Redactor([r"(a+)+b"]))[0].endswith(" [REDACTED:email]")


def test_ids_become_distinct_hashes_and_are_never_cards():
    first, second, number = (BUILT_IN.identifier(each, Losses()) for each in ("a@example.com", "b@example.com", CARD))
    assert first != second
    assert first.startswith("redacted-")
    assert number == CARD


_TEXTS = st.lists(st.text(max_size=4) | st.sampled_from([f" {KEY} ", f" {EMAIL} ", "\\", '"'])).map("".join)
_VALUES = st.recursive(
    _TEXTS | st.integers() | st.just(int(CARD)) | st.none(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(_TEXTS, values, max_size=3) | values.map(json.dumps),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.dictionaries(_TEXTS, _VALUES, max_size=3), st.booleans())
def test_any_json_stays_json_with_as_many_members(value, ascii_only):
    text = json.dumps(value, ensure_ascii=ascii_only)
    redacted, _ = redact(text, PUNCTUATION)
    assert len(json.loads(redacted)) == len(value)
    redacted, _ = redact(text)
    assert len(json.loads(redacted)) == len(value)
    assert not any(secret in redacted for secret in (TAIL, "example.co"))
