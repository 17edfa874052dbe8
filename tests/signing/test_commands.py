import pytest
from click.testing import CliRunner

from vigil import sign
from vigil.cli.root import root

SECRET = "whsec_a"
BODY = '{"reason":"₹"}'.encode()


def vigil(*arguments, body=BODY, secret=SECRET):
    environment = {"VIGIL_URL": None, "VIGIL_WEBHOOK_SECRET": secret}
    return CliRunner().invoke(root, arguments, input=body, env=environment)


def test_sign_covers_every_byte_of_a_file(tmp_path):
    path = tmp_path / "body.json"
    path.write_bytes(BODY + b"\r\n")
    result = vigil("sign", str(path), "--timestamp", "5")
    assert result.stdout == sign(SECRET, BODY + b"\r\n", 5) + "\n"


@pytest.mark.parametrize("pasted", ["{}", " {}\r\n", "X-VIGIL-Signature: {}"])
def test_verify_accepts_a_header_as_pasted(pasted):
    result = vigil("verify", "--header", pasted.format(sign(SECRET, BODY)), secret=SECRET + "\r")
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("header", "body", "cause"),
    [
        (sign("whsec_other", BODY), BODY, "the secret is wrong"),
        (sign(SECRET, BODY, 5), BODY, "s old"),
        (sign(SECRET, BODY, 10**11), BODY, "in the future"),
        (sign(SECRET, BODY), BODY + b"\n", "final line end"),
        ("é", BODY, "not of the form"),
        ("", BODY, "missing"),
    ],
    ids=["secret", "old", "future", "line end", "malformed", "empty"],
)
def test_verify_says_why_it_refuses(header, body, cause):
    result = vigil("verify", "--header", header, body=body)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_saved_delivery_verifies_at_any_age():
    assert vigil("verify", "--any-age", "--header", sign(SECRET, BODY, 5)).exit_code == 0


@pytest.mark.parametrize("secret", [None, "", " "])
def test_a_secret_is_required(secret):
    result = vigil("sign", secret=secret)
    assert result.exit_code == 2
    assert "--secret" in result.stderr


def test_a_bad_timestamp_is_a_usage_error():
    assert vigil("sign", "--timestamp", "-1").exit_code == 2
