import shutil
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.process import served
from tests.support.receiver import Receiver
from tests.webhooks.parts import RawServer, path, pem, ping, tls_receiver

pytestmark = pytest.mark.one_engine


def test_a_private_ca_is_trusted_only_by_the_webhook_that_names_it(vigil, authority):
    with tls_receiver(authority) as receiver:
        assert ping(vigil, receiver.url, tls={"ca": pem(authority)})["delivered"]
        for tls in (None, {"ca": pem(trustme.CA())}):
            error = ping(vigil, receiver.url, tls=tls)["error"]
            assert error.startswith("tls: the certificate of https://127.0.0.1 is from a CA that")
            assert "`tls.ca`" in error
    assert len(receiver.requests) == 1


def test_the_systems_cas_are_trusted_unless_a_ca_is_given(
    settings, authority, tmp_path, monkeypatch
):
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    with served(settings, tmp_path / "log") as (_, org), tls_receiver(authority) as receiver:
        assert ping(org, receiver.url)["delivered"]
        assert not ping(org, receiver.url, tls={"ca": pem(trustme.CA())})["delivered"]


def test_a_certificate_for_another_name_needs_server_name(vigil, authority, names):
    names["siem.test"] = ["127.0.0.1"]
    with tls_receiver(authority, "inner.test") as receiver:
        for host in ("127.0.0.1", "siem.test"):
            place = f"{host}:{receiver.server_port}"
            webhook = vigil.webhook(f"https://{place}/a?b=c", tls={"ca": pem(authority)})
            assert "`tls.server_name`" in vigil.post(path(webhook, "/test"))["error"]
            vigil.patch(path(webhook), {"tls": {"ca": pem(authority), "server_name": "inner.test"}})
            assert vigil.post(path(webhook, "/test"))["delivered"]
            request = receiver.requests[-1]
            assert (request.headers["Host"], request.path) == (place, "/a?b=c")


@pytest.mark.parametrize(("days", "problem"), [(-2, "has expired"), (2, "is not valid yet")])
def test_a_certificate_outside_its_dates_says_so(vigil, authority, days, problem):
    start = datetime.now(UTC) + timedelta(days=days)
    with tls_receiver(authority, not_before=start, not_after=start + timedelta(days=1)) as receiver:
        assert problem in ping(vigil, receiver.url, tls={"ca": pem(authority)})["error"]


def test_a_self_signed_certificate_with_only_a_common_name_can_be_trusted(vigil, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=SplunkServerDefaultCert")
    day = timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "server.pem").write_bytes(certificate + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    with Receiver(context) as receiver:
        assert "is self-signed" in ping(vigil, receiver.url)["error"]
        tls = {"ca": certificate.decode(), "server_name": "SplunkServerDefaultCert"}
        assert ping(vigil, receiver.url, tls=tls)["error"] is None
        assert not ping(vigil, receiver.url, tls=tls | {"server_name": "Splunk"})["delivered"]


@pytest.mark.parametrize(
    ("issued", "wanted"),
    [
        ("other.test", "inner.test"),
        ("*.inner.test", "a.b.inner.test"),
        ("*.inner.test", "inner.test"),
        ("127.0.0.1", "inner.test"),
    ],
)
def test_nothing_is_sent_to_a_certificate_that_lacks_server_name(vigil, authority, issued, wanted):
    with tls_receiver(authority, issued, common_name=wanted) as receiver:
        webhook = vigil.webhook(receiver.url, tls={"ca": pem(authority), "server_name": wanted})
        for _ in range(3):  # nor over a connection kept from the try before
            assert "is for another name" in vigil.post(path(webhook, "/test"))["error"]
    assert receiver.requests == []


def test_server_name_excuses_no_other_check(vigil, authority):
    with tls_receiver(authority, "*.inner.test") as receiver:
        tls = {"ca": pem(authority), "server_name": "SIEM.inner.test"}
        webhook = vigil.webhook(receiver.url, tls=tls)
        for _ in range(2):
            assert vigil.post(path(webhook, "/test"))["delivered"]
        for wrong in ({"ca": pem(trustme.CA())}, {"ca": None}, {"server_name": "other.test"}):
            assert ping(vigil, receiver.url, tls=tls | wrong)["error"].startswith("tls: ")
    assert len(receiver.requests) == 2
    assert len({request.client_port for request in receiver.requests}) == 1


def test_a_renewed_certificate_is_checked_afresh(vigil, authority):
    with tls_receiver(authority, "inner.test") as receiver:
        receiver.answer = (200, {"Connection": "close"}, b"")
        webhook = vigil.webhook(
            receiver.url, tls={"ca": pem(authority), "server_name": "inner.test"}
        )
        for issuer, name, error in [
            (authority, "inner.test", None),
            (authority, "other.test", "is for another name"),
            (trustme.CA(), "inner.test", "not trusted"),
            (trustme.CA(), "other.test", "not trusted"),  # the chain is checked before the name
            (authority, "inner.test", None),
        ]:
            issuer.issue_cert(name).configure_cert(receiver.socket.context)
            result = vigil.post(path(webhook, "/test"))
            assert error in result["error"] if error else result["delivered"]
    assert len(receiver.requests) == 2


def test_a_ca_file_works_as_people_save_it(vigil, authority):
    saved = "\ufeffsubject=O = Société\n" + pem(trustme.CA()) + "\n" + pem(authority).rstrip()
    with tls_receiver(authority) as receiver:
        assert ping(vigil, receiver.url, tls={"ca": saved.replace("\n", " \r\n")})["delivered"]


def test_a_port_that_does_not_speak_tls_says_so(vigil):
    with RawServer(lambda peer: peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")) as plain:
        error = ping(vigil, f"https://127.0.0.1:{plain.port}")["error"]
    assert error.startswith("tls: the handshake with https://127.0.0.1 failed")


@pytest.mark.parametrize(
    ("plain", "pasted"),
    [("\n", "\xa0\n"), (" ", "\xa0"), ("\n", " "), ("\n", "\u200b\r\n\u3000"), ("\n", "\u2028")],
)
def test_a_ca_works_with_the_spaces_that_pasting_gives_it(vigil, authority, plain, pasted):
    with tls_receiver(authority) as receiver:
        tls = {"ca": pem(authority).replace(plain, pasted)}
        assert ping(vigil, receiver.url, tls=tls)["delivered"]


def test_a_folder_of_cas_is_trusted_beside_the_systems_file(
    vigil, authority, tmp_path, monkeypatch
):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    in_file, folder = trustme.CA(), tmp_path / "cas"
    folder.mkdir()
    in_file.cert_pem.write_to_path(tmp_path / "system.pem")
    authority.cert_pem.write_to_path(folder / "private.pem")
    subprocess.run(["openssl", "rehash", folder], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'absent'}:{folder}")
    for signer in (authority, in_file):
        with tls_receiver(signer) as receiver:
            assert ping(vigil, receiver.url)["delivered"]
            assert not ping(vigil, receiver.url, tls={"ca": pem(trustme.CA())})["delivered"]
