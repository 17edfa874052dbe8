import json
import subprocess
import sys
from pathlib import Path

import pytest
import stripe
from hypothesis import given, settings
from hypothesis import strategies as st

from vigil import sign, verify
from vigil.signing import signature_header, signing_key

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_bytes())
SECRET = "whsec_a"


def vectors(*lists):
    cases = [VECTORS["defaults"] | case for name in lists for case in VECTORS[name]]
    return pytest.mark.parametrize("vector", cases, ids=[case["name"] for case in cases])


def body_of(vector):
    return bytes.fromhex(vector["body_hex"]) if "body_hex" in vector else vector["body"].encode()


def verdict(vector):
    options = {name: vector[name] for name in ("tolerance", "now") if name in vector}
    return verify(vector["secret"], vector["header"], body_of(vector), **options)


@vectors("sign")
def test_signs(vector):
    assert sign(vector["secret"], body_of(vector), vector["now"]) == vector["header"]


@vectors("sign", "accept")
def test_accepts(vector):
    assert verdict(vector) is True


@vectors("refuse")
def test_refuses(vector):
    assert verdict(vector) is False


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, bytes.decode])
def test_every_kind_of_raw_body_gives_the_same_answer(kind):
    assert verify(SECRET, sign(SECRET, "₹"), kind("₹".encode()))


@pytest.mark.parametrize("header", [7, [], b"t=1,v1=0", f"t={'9' * 5000},v1=0", "t=²,v1=0"])
def test_a_strange_header_is_refused(header):
    assert verify(SECRET, header, b"{}") is False


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["t=", "v1=", ",", "=", "1"]) | st.text(max_size=3)).map("".join))
def test_no_header_raises(header):
    assert verify(SECRET, header, b"{}", now=1) is False


@pytest.mark.parametrize("secret", ["", None])
def test_an_empty_secret_is_a_programming_error(secret):
    with pytest.raises(ValueError, match="secret is empty"):
        verify(secret, None, b"{}")
    with pytest.raises(ValueError, match="secret is empty"):
        sign(secret, b"{}")


@pytest.mark.parametrize("body", [{}, [], None, 3])
def test_a_parsed_body_is_a_programming_error(body):
    with pytest.raises(TypeError, match="already been parsed"):
        verify(SECRET, None, body)


@pytest.mark.parametrize("timestamp", [1.5, -1, 10**15, True])
def test_a_timestamp_that_no_verifier_reads_is_not_signed(timestamp):
    with pytest.raises(ValueError, match="whole Unix seconds"):
        sign(SECRET, b"{}", timestamp)


def test_a_header_for_two_keys_has_their_signatures_in_order():
    old_signature = sign("old", b"{}", 5).removeprefix("t=5")
    keys = [signing_key("new"), signing_key("old")]
    assert signature_header(keys, b"{}", 5) == sign("new", b"{}", 5) + old_signature


def test_stripes_verifier_agrees():
    body = '{"reason":"₹500 🚨"}'
    header = sign(SECRET, body.encode())
    assert stripe.WebhookSignature.verify_header(body, header, SECRET, 300)
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.WebhookSignature.verify_header(body + " ", header, SECRET, 300)


def test_the_verifier_needs_only_the_standard_library():
    source = Path(sys.modules["vigil"].__file__).parents[1]
    script = "import sys; from vigil import sign, verify; print(*sys.modules)"
    without_site_packages = [sys.executable, "-S", "-c", script]
    loaded = subprocess.check_output(without_site_packages, cwd=source, text=True).split()
    assert {name for name in loaded if name.startswith("vigil")} == {"vigil", "vigil.signing"}
