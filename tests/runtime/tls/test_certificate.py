import asyncio

import pytest

import peerd
from peerd.errors import ConfigError
from peerd.runtime.tls.certificate import Certificate
from tests.runtime.tls.issuer import Issuer


def test_unusable_files_are_named(tmp_path):
    good, other, locked = (Issuer(tmp_path / name) for name in ("good", "other", "locked"))
    good.issue(), other.issue(), locked.issue(password=b"secret")
    for cert_file, key_file, words in [
        (tmp_path / "absent", good.key_file, "tls_cert_file: cannot read"),
        (good.cert_file, tmp_path, "tls_key_file: cannot read"),
        (good.key_file, good.cert_file, "tls_cert_file: .* holds no certificate"),
        (good.cert_file, good.cert_file, "tls_key_file: .* holds no private key"),
        (good.cert_file, other.key_file, "is not the key of"),
        (locked.cert_file, locked.key_file, "is encrypted"),
    ]:
        with pytest.raises(ConfigError, match=words):
            Certificate(cert_file, key_file)
    with pytest.raises(ConfigError, match="go together"):
        peerd.Config(dim=1, tls_cert_file=good.cert_file)


async def test_a_renewal_is_taken_once_it_is_whole_and_breaks_no_connection(embed, tmp_path, caplog):
    old, new = Issuer(tmp_path / "old"), Issuer(tmp_path / "new")
    peer = await embed(**old.issue())
    new.issue()
    addresses = peer.addresses

    def client(issuer):
        return peerd.Client(addresses["ingest"], addresses["http"], ca_file=issuer.ca_file)

    def renew():
        with client(old) as lasting, client(new) as later:
            lasting.send([[1, 2]])
            new.cert_file.replace(old.cert_file)
            assert client(old).status()["name"] == client(old).status()["name"]
            new.key_file.replace(old.key_file)
            lasting.send([[3, 4]])
            later.send([[5, 6]])
            return later.status()["ingest"]["accepted"]

    assert await asyncio.to_thread(renew) == 3
    assert caplog.text.count("keeping the certificate in use") == 1
