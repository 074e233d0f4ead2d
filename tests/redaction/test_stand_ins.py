import json
import re

import pytest
from stdnum import iban, luhn

from spanloom import Losses
from spanloom.redaction import Redactor

TAIL = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"
PEM = "-----BEGIN RSA {0}-----\n{1}{1}\n{1}==\n-----END RSA {0}-----".format("PRIVATE KEY", TAIL)
REDACTOR = Redactor([r"ACME-\d{6}"], stand_ins=True)


def redact(text, redactor=REDACTOR):
    return redactor.text(text, Losses())


@pytest.mark.parametrize(
    ("secret", "shape"),
    [
        ("ann@corp.io", r"[a-z]+\.[a-z]+\d+@example\.(com|org|net)"),
        ("+31 6 12345678", r"\+1-[2-9]\d\d-555-01\d\d"),
        ("4242 4242 4242 4242", r"4\d{3}( \d{4}){3}"),
        ("NL91ABNA0417164300", r"DE0[01]\d{18}"),
        ("sk-proj-" + TAIL, r"sk-proj-\w{40}"),
        ("ghp_" + TAIL, r"ghp_\w{40}"),
        (PEM, r"-----BEGIN [A-Z ]+-----\n\S{64}\n-----END [A-Z ]+-----"),
        ("ACME-123456", r"[A-Z]{4}-\d{6}"),
    ],
    ids=["email", "phone", "card", "iban", "key", "token", "pem", "custom"],
)
def test_a_stand_in_is_of_the_same_kind_and_the_same_everywhere(secret, shape):
    made = redact(secret)
    assert re.fullmatch(shape, made)
    assert TAIL[:6] not in made
    assert made != secret != redact(secret, Redactor([r"ACME-\d{6}"], stand_ins=True, key="k")) != made
    assert redact(f"See \x1b[1m{secret}\x1b[0m.") == f"See \x1b[1m{made}\x1b[0m."
    assert redact(json.dumps({"a": json.dumps([secret])})) == json.dumps({"a": json.dumps([made])})


def test_stand_ins_do_not_depend_on_the_process():
    assert redact("ann@corp.io") == "alex.stone856087@example.org"


def test_one_secret_in_other_spellings_has_one_stand_in():
    assert redact("Ann@Corp.io") == redact("ann%40corp.io") == redact("ann@corp.io")
    assert redact("tel 020 7946 0958") == redact("tel +44 20 7946 0958")
    password = json.loads(redact(json.dumps({"password": 'hun"ter2'})))["password"]
    assert redact("password='hun\"ter2'") == f"password='{password}'"
    password = redact("password: hunter2").removeprefix("password: ")
    assert redact("db://app:hunter2@db/x") == f"db://app:{password}@db/x"


def test_different_addresses_stay_different():
    assert len({redact(f"user{number}@corp.io") for number in range(500)}) == 500


def test_no_made_up_number_is_valid():
    for number in range(100):
        card = f"4242424242424{number:02}"
        assert not luhn.is_valid(redact(card + luhn.calc_check_digit(card)))
        account = f"ABNA04171643{number:02}"
        assert not iban.is_valid(redact(f"NL{iban.calc_check_digits('NL00' + account)}{account}"), check_country=False)


def test_a_number_in_json_stays_a_number():
    value = {"card": 4242424242424242, "password": 918273}
    made = REDACTOR.value(value, Losses())
    assert all(isinstance(made[name], int) and made[name] != value[name] for name in value)
