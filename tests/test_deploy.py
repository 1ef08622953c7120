"""The deployment files agree with the daemon. Their own tools check their syntax, where those are installed."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from peerd import Client, Config, PeerdError
from peerd.config.options import ModelOptions
from peerd.config.sources import from_file
from tests.peers import free_address, peerd, wait_for
from tests.runtime.tls.issuer import Issuer

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
SCRIPTS = sysconfig.get_path("scripts")
COMPOSE = (ROOT / "docker-compose.yml").read_text().replace("$$", "$")


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def check(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def container(folder, **variables):
    """The Compose file's own entry point and variables, with loopback for its network and `folder` for its volumes."""
    script = textwrap.dedent(re.search(r"- \|\n((?: {6}.*\n)+)", COMPOSE)[1])
    ingest, http = free_address(), free_address()
    env = {
        **dict(re.findall(r'^  (PEERD_\w+): "?([^"\s]+)', COMPOSE, re.MULTILINE)),
        "PATH": SCRIPTS + os.pathsep + os.environ["PATH"],
        "PEERD_LISTEN": "127.0.0.1:0",
        "PEERD_INGEST": ingest,
        "PEERD_HTTP": http,
        "PEERD_JOIN": "",
        "PEERD_KEY_FILE": str(folder / "cluster.key"),
        "PEERD_STATE_DIR": str(folder / "state"),
        **variables,
    }
    process = subprocess.Popen(["bash", "-c", script], env=env, start_new_session=True)
    try:
        wait_for(lambda: process.poll() is not None or healthy(http))
        with Client(ingest, http) as client:
            yield client
        process.terminate()
        assert process.wait(60) == 0
        assert not healthy(http)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def healthy(http, **variables):
    probe = re.search(r"- \|\n( {8}ask.*\n(?: {8}.*\n)+)", COMPOSE)[1].replace("7402", http.rpartition(":")[2])
    env = os.environ | variables
    return subprocess.run(["bash", "-c", probe], env=env, capture_output=True, timeout=60).returncode == 0


def test_compose_keeps_generated_points_apart_from_the_users(tmp_path):
    peerd("keygen", tmp_path / "cluster.key", check=True)
    with container(tmp_path, PEERD_FIELDS="x,y") as client:
        client.send([[1, 2], [3, 4]])
    with container(tmp_path) as client:
        wait_for(lambda: len(client.centroids()["centroids"]) == 4)
    with container(tmp_path, PEERD_FIELDS="x,y") as client:
        status = client.rebuild()
        assert (status["window"]["points"], status["mean"]["center"]) == (2, [2, 3])


@needs("openssl")
def test_the_compose_health_check_speaks_tls_where_the_peer_does(launch, tmp_path):
    pair = Issuer(tmp_path).issue()
    peer, variables = launch(dim=2, **pair), {"PEERD_TLS_CERT_FILE": str(pair["tls_cert_file"])}
    assert healthy(peer.http, **variables)
    assert not healthy(peer.http)


def test_compose_passes_on_every_model_setting_and_publishes_only_to_loopback():
    passed_on = re.findall(r"^  PEERD_(\w+):$", COMPOSE, re.MULTILINE)
    assert {name.lower() for name in passed_on} >= ModelOptions.model_fields.keys()
    assert re.findall(r"- (\S*:\d+)$", COMPOSE, re.MULTILINE) == ["127.0.0.1:7401:7401", "127.0.0.1:7402:7402"]


def test_every_variable_names_a_setting():
    texts = [COMPOSE, *(path.read_text() for path in DEPLOY.glob("kubernetes/*.yaml"))]
    names = {name.lower() for text in texts for name in re.findall(r"PEERD_([A-Z_]+)", text)}
    assert {"fields", "tier"} <= names <= Config.model_fields.keys()


def test_the_kubernetes_settings_join_by_the_headless_service():
    config = Config(**from_file(DEPLOY / "kubernetes/peerd.toml"))
    services = (DEPLOY / "kubernetes/services.yaml").read_text()
    name = re.search(r"name: (\S+)\nspec:\n  clusterIP: None\n  publishNotReadyAddresses: true", services)[1]
    assert config.join == (f"{name}:7400",)
    assert config.token_file and not config.no_auth


def test_the_probes_need_no_token(launch, tmp_path):
    (tmp_path / "token").write_text("a-long-secret")
    peer = launch(dim=2, token_file=tmp_path / "token")
    manifests = "".join(path.read_text() for path in DEPLOY.glob("kubernetes/*.yaml"))
    paths = set(re.findall(r"httpGet: \{path: (\S+),", manifests))
    assert len(paths) == 2
    for path in paths:
        peer.get(path)
    with pytest.raises(PeerdError, match="401"):
        Client(http=peer.http).status()


def test_every_metric_and_label_in_the_alerts_exists(launch, tmp_path):
    peer = launch(dim=2, k=2, tau="50ms", threshold=1, expect_peers=1, state_dir=tmp_path / "state")
    peer.send([[x, x % 7] for x in range(2000)])
    peer.post("/baseline")
    wait_for(lambda: peer.status()["threshold"]["exceeded"] is not None)
    samples = [each for family in text_string_to_metric_families(peer.get("/metrics")) for each in family.samples]
    selectors = re.findall(r"(peerd_\w+)(\{.*?\})?", (DEPLOY / "prometheus/alerts.yml").read_text())
    assert len(selectors) > 10
    for name, matchers in selectors:
        labels = set(re.findall(r'(\w+)="(.*?)"', matchers))
        assert any(each.name == name and labels <= each.labels.items() for each in samples), name + matchers


@needs("promtool")
def test_the_alerts_fire_when_they_should():
    check("promtool", "check", "rules", "alerts.yml", cwd=DEPLOY / "prometheus")
    check("promtool", "test", "rules", "alerts.test.yml", cwd=DEPLOY / "prometheus")


@needs("kubectl")
def test_the_manifests_build_with_their_secret(tmp_path):
    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    for name in ("cluster.key", "token"):
        (folder / name).write_text("secret")
    built = check("kubectl", "kustomize", folder).stdout
    listing = folder / "kustomization.yaml"
    listing.write_text(listing.read_text().replace("# patches:\n# ", "patches:\n"))
    with_tls = check("kubectl", "kustomize", folder).stdout
    assert with_tls.count("scheme: HTTPS") == built.count("httpGet") == 3
    assert sorted(re.findall(r"^kind: (\w+)", built, re.MULTILINE)) == [
        *("ConfigMap", "Secret", "Service", "Service", "StatefulSet")
    ]


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "peerd.service"
    unit.write_text((DEPLOY / "systemd/peerd.service").read_text().replace("/opt/peerd/bin", SCRIPTS))
    assert "peerd.service" not in check("systemd-analyze", "verify", unit).stderr


def test_the_systemd_settings_need_only_the_units_key():
    config = Config(**from_file(DEPLOY / "systemd/peerd.toml"), key_file="cluster.key")
    assert (config.ingest, config.http) == ("127.0.0.1:7401", "127.0.0.1:7402")
