import re
from pathlib import Path

import pytest

from peerd import Config, limits
from peerd.core.settings import Settings
from peerd.errors import ConfigError
from peerd.runtime.address import Address


def test_defaults_are_the_cores_and_stay_on_loopback():
    config = Config(dim=2)
    assert config.settings() == Settings(fields=("x0", "x1"))
    assert (config.listen, config.ingest, config.http) == ("127.0.0.1:7400", "127.0.0.1:7401", "127.0.0.1:7402")


def test_text_and_native_values_mean_the_same():
    text = Config(fields="a, b", scale="2,3", missing="-200", bounds="a=-40:60", max_age="10m", ingest="none")
    native = Config(fields=["a", "b"], scale=[2, 3], missing=-200, bounds={"a": [-40, 60]}, max_age=600, ingest=None)
    assert text == native == Config(**text.model_dump())


def test_markers_that_are_words_are_not_needed_and_none_switches_off_the_state():
    config = Config(dim=1, missing="N/A,no data,E1,-200", state_dir="none")
    assert (config.missing, config.state_dir) == ((-200,), None)


def test_a_list_may_be_a_file_as_an_editor_saves_it(tmp_path):
    (tmp_path / "fields").write_bytes("\ufeffa,b,\r\n\r\ntempérature\r\n".encode())
    assert Config(fields=f"@{tmp_path / 'fields'}").fields == ("a", "b", "température")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"dim": None}, "--fields"),
        ({"windw": 5}, "Did you mean 'window'"),
        ({"window": 0}, "window: must be at least 1"),
        ({"window": "many"}, "window: 'many'"),
        ({"tau": "soon"}, "not a duration"),
        ({"tolerance": "nan"}, "tolerance"),
        ({"rule": "rootwards"}, "'rootward' or 'symmetric'"),
        ({"fields": "a,a"}, "twice"),
        ({"fields": "a,b,c"}, "dim is 2"),
        ({"fields": "@/no/such/file"}, "cannot read /no/such/file"),
        ({"k": True}, "k: takes a value"),
        ({"scale": "1"}, "needs a value for each field"),
        ({"scale": "1,0"}, "scale: must be at least"),
        ({"bounds": "z=0:1"}, "'z' is not one of the fields"),
        ({"bounds": "x0=5:1"}, "no value"),
        ({"bounds": "x0=5"}, "not a range"),
        ({"reference": "0,0"}, "without threshold"),
        ({"dim": limits.MAX_DIM + 1}, "at most 8192"),
        ({"dim": 1536, "k": 1000}, "k: with 1536 dimensions it must be at most 341"),
        ({"window": 10**9}, "window: with 2 dimensions"),
        ({"sample": 3}, "at least k"),
        ({"listen": "::1:7400"}, "IPv6"),
        ({"listen": "localhost:99999"}, "not an address"),
        ({"join": "localhost", "parent": "localhost"}, "exclude"),
        ({"join": "0.0.0.0:7400"}, "names no host"),
        ({"listen": "0.0.0.0:7400"}, "peerd keygen"),
        ({"listen": ":7400"}, "peerd keygen"),
        ({"join": "localhost,seed"}, "join: seed:7400 is not loopback"),
        ({"parent": "notlocalhost"}, "peerd keygen"),
        ({"ingest": "[::]:7401"}, "--token-file"),
        ({"http": "0.0.0.0", "key_file": "key"}, "--no-auth"),
        ({"missing": "x0=-200"}, "missing: 'x0=-200' is not one number"),
        ({"missing": "-200;-9999"}, "is not one number"),
        ({"missing": {"x0": -200}}, "missing: takes a list"),
        ({"missing": None}, "missing: takes a list"),
        ({"bounds": None}, "bounds: takes a list"),
        ({"bounds": "x0=0:,x0=:10"}, "'x0' has two ranges"),
        ({"bounds": {"x0": [0]}}, "[0] is not a range"),
        ({"bounds": {0: [0, 1]}}, "'0' is not one of the fields"),
        ({"ingest": "unix:"}, "ingest: 'unix:' names no path"),
        ({"state_dir": ""}, "state_dir: the path is empty"),
        ({"fields": "@~no-such-user/fields"}, "cannot read"),
        ({"allow_hosts": "*.example"}, "allow_hosts: '*.example' is not a host name"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, said):
    with pytest.raises(ConfigError, match=re.escape(said)) as caught:
        Config(**{"dim": 2, **settings})
    assert str(caught.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("settings", "bound", "address"),
    [
        ({}, "127.0.0.1:9", "127.0.0.1:9"),
        ({"join": "[::1]:5"}, "[::1]:9", "[::1]:9"),
        ({"join": "server"}, "127.0.0.1:9", None),
        ({"join": "server"}, "0.0.0.0:9", ":9"),
        ({"advertise": "gateway"}, "0.0.0.0:9", "gateway:9"),
        ({"advertise": "gateway:80", "join": "server"}, "127.0.0.1:9", "gateway:80"),
    ],
)
def test_where_a_peer_can_be_dialled(settings, bound, address):
    assert Config(dim=1, key_file="key", **settings).reachable_at(Address.parse(bound)) == address


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert [name for name in Config.model_fields if f"`{name}`" not in manual] == []


def test_a_token_is_in_the_clear_off_loopback_without_tls():
    exposed = {"dim": 1, "http": "0.0.0.0", "ingest": "unix:/run/peerd"}
    assert Config(**exposed, token_file="token").doors_with_a_clear_token == ["http"]
    assert Config(**exposed, no_auth=True).doors_with_a_clear_token == []
    assert Config(**exposed, token_file="token", tls_cert_file="a", tls_key_file="b").doors_with_a_clear_token == []
