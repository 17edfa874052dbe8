"""The table is tested as a pure function. Connections go only to the test's own listeners."""
# ruff: noqa: SIM905

from ipaddress import IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.webhooks.parts import path, ping
from vigil.errors import Invalid
from vigil.webhooks.addresses import LOOPBACK, objection
from vigil.webhooks.subscriptions.request_template import RequestTemplate
from vigil.webhooks.subscriptions.settings import Tls, WebhookSettings
from vigil.webhooks.subscriptions.urls import checked_url, masked_url
from vigil.webhooks.transport.handles import Egress, Handle

pytestmark = pytest.mark.one_engine

URL_PIECES = st.text('htps:/@[]%.#?&=\\ 0x1aé*🦊"|', max_size=12)
NOT_PUBLIC = """
0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255
168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1
192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1
239.255.255.255 240.0.0.0 255.255.255.255
:: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 100::1 2001::1 2001:1ff::1
2001:db8::1 2002:a00:1::1 3fff::1 4000::1 fc00::1 fd00::1 fe80::1 fe80::1%lo fec0::1 ff02::1
""".split()
PUBLIC = """
1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 172.15.255.255
172.32.0.0 192.167.255.255 192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.0 2001:200:: 2600::
""".split()


def test_addresses_that_are_not_public_are_refused_with_the_flag_named():
    for text in NOT_PUBLIC:
        assert "--allow-network" in (objection(ip_address(text), (), tls=True) or ""), text


def test_public_addresses_are_allowed_over_https_only():
    for address in map(ip_address, PUBLIC):
        assert objection(address, (), tls=True) is None
        assert "use https" in objection(address, (), tls=False)


def test_an_allowed_range_opens_itself_alone_and_for_http_too():
    allowed = [ip_network("10.20.0.0/16")]
    assert objection(ip_address("10.20.3.4"), allowed, tls=False) is None
    assert objection(ip_address("10.21.0.0"), allowed, tls=True)


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_gains_nothing(address):
    mapped = IPv6Address(f"::ffff:{address}")
    assert objection(mapped, (), tls=True) == objection(address, (), tls=True)
    for wrapped in (f"::{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80):
        assert objection(IPv6Address(wrapped), (), tls=True)


@pytest.mark.parametrize(
    "host",
    "127.0.0.1 2130706433 0177.0.0.1 0x7f.1 127.1 127.0.0.1. 0 １２７.0.0.1 [::1] [::1%25lo] "  # noqa: RUF001
    "[::ffff:127.0.0.1] [::ffff:7f00:1] example.com@127.0.0.1".split(),
)
def test_every_spelling_of_a_refused_address_is_refused_at_registration(host):
    with pytest.raises(Invalid, match="--allow-network"):
        checked_url(f"https://{host}/hook", ())


def test_an_allowed_address_must_be_spelled_plainly():
    with pytest.raises(Invalid, match=r"write the address as 127\.0\.0\.1"):
        checked_url("http://0177.0.0.1/", LOOPBACK)


@given(st.sampled_from(["", "https://", "https://é.test", "https://a.test/"]), URL_PIECES)
def test_any_text_is_refused_clearly_or_can_be_shown_and_sent_to(start, rest):
    try:
        url = checked_url(start + rest, ())
    except Invalid as refusal:
        assert str(refusal).startswith("url: ")
        return
    template = RequestTemplate(
        WebhookSettings(url, ["ping"], "json", "whsec_x", tls=Tls(server_name="inner.test"))
    )
    Handle(template, Egress((), None, 1024)).curl.close()
    assert template.url.isascii()
    assert masked_url(url, secret_path=False).startswith(("http://", "https://"))


def test_by_default_loopback_is_refused_as_an_address_and_as_a_name(start_vigil, receiver, names):
    vigil = start_vigil(allowed_networks=())
    reply = vigil.request("POST", "/webhooks", {"url": receiver.url, "events": ["ping"]})
    assert reply.status == 422
    assert "--allow-network" in reply.message
    names["inside.test"] = names["localhost"] = ["127.0.0.1", "::1", "::ffff:127.0.0.1"]
    for origin in ("http://inside.test", "https://inside.test", "http://localhost"):
        error = ping(vigil, f"{origin}:{receiver.server_port}")["error"]
        assert error.startswith("blocked: ")
        assert "--allow-network" in error
    assert receiver.requests == []


def test_a_name_is_checked_again_on_each_connection(start_vigil, receiver, names):
    vigil = start_vigil(allowed_networks=(ip_network("127.0.0.1/32"),))
    receiver.answer = (200, {"Connection": "close"}, b"")
    names["moving.test"] = ["127.0.0.1"]
    webhook = vigil.webhook(f"http://moving.test:{receiver.server_port}")
    assert vigil.post(path(webhook, "/test"))["delivered"]
    names["moving.test"] = ["::ffff:127.0.0.2"]
    vigil.advance("1m")
    assert vigil.post(path(webhook, "/test"))["error"].startswith("blocked: 127.0.0.2 is")


def test_an_address_that_is_no_longer_allowed_is_no_longer_reached(vigil, receiver):
    webhook = vigil.webhook(receiver.url)
    vigil.restart(allowed_networks=())
    assert vigil.post(path(webhook, "/test"))["error"].startswith("blocked: ")
    assert receiver.requests == []
