import re
import stat
from datetime import UTC, datetime

import pytest
from cryptography import x509

from peerd.errors import ConfigError, PeerdError
from peerd.runtime.links.tls import read_keys, write_key


def test_a_key_is_private_and_never_overwritten(tmp_path):
    fingerprint = write_key(tmp_path / "key")
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    with pytest.raises(PeerdError, match="never overwritten"):
        write_key(tmp_path / "key")
    assert [key.fingerprint for key in read_keys(tmp_path / "key")] == [fingerprint]


def test_a_key_is_valid_whatever_the_clock_says(tmp_path):
    write_key(tmp_path / "key")
    certificate = x509.load_pem_x509_certificate((tmp_path / "key").read_bytes())
    assert certificate.not_valid_before_utc < datetime(1969, 1, 1, tzinfo=UTC)
    assert certificate.not_valid_after_utc.year == 9999


def test_a_key_survives_an_editor(tmp_path):
    fingerprint = write_key(tmp_path / "key")
    text = (tmp_path / "key").read_text()
    (tmp_path / "key").write_bytes(("\ufeff# production\n" + text.strip()).replace("\n", "\r\n").encode())
    assert read_keys(tmp_path / "key")[0].fingerprint == fingerprint


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: text[:-60], lambda text: text + text[:200], lambda text: text.replace("M", "x")],
)
def test_a_damaged_key_is_refused_without_being_quoted(tmp_path, damage):
    write_key(tmp_path / "key")
    (tmp_path / "key").write_text(damage((tmp_path / "key").read_text()))
    with pytest.raises(ConfigError, match="not a cluster key") as caught:
        read_keys(tmp_path / "key")
    assert not re.search(r"\w{40}", str(caught.value))
