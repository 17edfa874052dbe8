"""Checks that a certificate from a private CA is for `tls.server_name`."""

import base64
import hashlib

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

_UNREADABLE = (
    ValueError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)


def pin_if_named(pem: bytes, server_name: str | None) -> str | None:
    """Returns the certificate's key as libcurl pins it, or None if it is for another name."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        names = _names(certificate)
        key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    except _UNREADABLE:
        return None
    wanted = (server_name or "").lower()
    parent = wanted.partition(".")[2]
    accepted = {wanted, f"*.{parent}"} if "." in parent else {wanted}
    if not any(name.isascii() and name.lower() in accepted for name in names):
        return None
    return f"sha256//{base64.b64encode(hashlib.sha256(key).digest()).decode()}"


def _names(certificate: x509.Certificate) -> list[str]:
    """As in RFC 6125, the common name counts only where there are no alternative names."""
    try:
        others = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return [str(attribute.value) for attribute in common]
    return others.value.get_values_for_type(x509.DNSName)
