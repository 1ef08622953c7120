"""Certificates for tests."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
SIGNS = x509.KeyUsage(*[False] * 5, True, True, False, False)  # Python 3.13 asks this, and key identifiers, of a CA.


class Issuer:
    """A CA, whose own certificate is in `ca_file`."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.ca_file, self.cert_file, self.key_file = folder / "ca.pem", folder / "cert.pem", folder / "key.pem"
        self._name, self._key = folder.name[-60:], ec.generate_private_key(ec.SECP256R1())
        self.ca_file.write_bytes(self._sign(self._name, self._key, 1, x509.BasicConstraints(True, None), SIGNS))

    def issue(self, host="127.0.0.1", days=1, password=None):
        """Writes a new pair, and returns the settings for it."""
        key, names = ec.generate_private_key(ec.SECP256R1()), [x509.IPAddress(ip_address(host))]
        self.cert_file.write_bytes(self._sign("peer", key, days, x509.SubjectAlternativeName(names)))
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        self.key_file.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock))
        return {"tls_cert_file": self.cert_file, "tls_key_file": self.key_file}

    def _sign(self, subject, key, days, *extensions):
        issuer, name = (
            x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, each)]) for each in (self._name, subject)
        )
        start, end = (datetime.now(UTC) + timedelta(each) for each in (-2, days))
        builder = x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number(), start, end)
        ours = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for each in (*extensions, ours, x509.SubjectKeyIdentifier.from_public_key(key.public_key())):
            builder = builder.add_extension(each, critical=isinstance(each, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
