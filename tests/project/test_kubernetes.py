"""The Kubernetes manifests fit the API, each other and the daemon."""

import copy
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from feedline import UsageError
from feedline_daemon.common.sizes import parse_size
from feedline_daemon.serve import config
from feedline_daemon.serve.frontend.access import Access
from feedline_daemon.store.in_place.eviction import LIMIT_VARIABLE
from support import ROOT, cli

OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each
    for file in sorted((ROOT / "configs" / "kubernetes").glob("*.yaml"))
    for each in yaml.safe_load_all(file.read_text())
}
NODE, POOL = ("DaemonSet", "feedline-node"), ("Deployment", "feedline-pool")
S3 = ("DaemonSet", "feedline-s3")
VERSION = "1.32"


def pod(key):
    return OBJECTS[key]["spec"]["template"]["spec"]


def container(key):
    (only,) = pod(key)["containers"]
    return only


def environment(key):
    return {each["name"]: each["value"] for each in container(key)["env"]}


def mounts(key):
    volumes = {volume["name"]: volume for volume in pod(key)["volumes"]}
    return {mount["mountPath"]: volumes[mount["name"]] for mount in container(key)["volumeMounts"]}


def files(key):
    """What ConfigMaps and Secrets put into the container."""
    found = {}
    for folder, volume in mounts(key).items():
        content = {}
        if "configMap" in volume:
            content = OBJECTS["ConfigMap", volume["configMap"]["name"]]["data"]
        elif "secret" in volume:
            content = OBJECTS["Secret", volume["secret"]["secretName"]]["stringData"]
        found |= {f"{folder}/{name}": text for name, text in content.items()}
    return found


def settings(key, folder, keys="/etc/feedline-keys"):
    file = folder / "feedline.toml"
    file.write_text(files(key)[container(key)["args"][-1]].replace("/etc/feedline-keys", str(keys)))
    return config.load(file)


@pytest.mark.parametrize("key", OBJECTS, ids="/".join)
def test_each_object_fits_the_api_schema(key):
    kubernetes_validate.validate(OBJECTS[key], VERSION, strict=True)


def test_the_schema_notices_a_misspelt_key():
    broken = copy.deepcopy(OBJECTS[POOL])
    broken["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(broken, VERSION, strict=True)


@pytest.mark.parametrize("key", [NODE, POOL, S3], ids="/".join)
def test_the_config_fits_its_pod(key, tmp_path):
    loaded, spec = settings(key, tmp_path), OBJECTS[key]["spec"]
    socket = environment(key)["FEEDLINE_ENDPOINT"]
    assert socket in loaded.endpoints and str(Path(socket.removeprefix("ipc://")).parent) in mounts(key)
    for dataset in loaded.datasets.values():
        assert (
            dataset.path.startswith("s3://") if key == S3 else str(Path(dataset.path).parent) in mounts(key)
        )
    for probe in ("startupProbe", "livenessProbe"):
        assert container(key)[probe]["exec"]["command"] == ["feedline", "status", "--allow-starting"]
    assert container(key)["readinessProbe"]["exec"]["command"] == ["feedline", "status"]
    assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"]
    user = pod(key)["securityContext"]
    assert user["runAsNonRoot"]
    assert f"USER {user['runAsUser']}:{user['runAsGroup']}" in (ROOT / "Dockerfile").read_text()


def test_the_daemon_of_an_object_store_has_an_account_and_a_lasting_cache():
    assert ("ServiceAccount", pod(S3)["serviceAccountName"]) in OBJECTS
    assert parse_size(environment(S3)[LIMIT_VARIABLE])
    assert "hostPath" in mounts(S3)["/var/cache/feedline"]
    assert "FEEDLINE_CACHE=/var/cache/feedline\n" in (ROOT / "Dockerfile").read_text()


@pytest.mark.parametrize("key", [NODE, S3], ids="/".join)
def test_a_trainer_reaches_its_nodes_socket(key, tmp_path):
    trainer, loaded = ("Job", "trainer-on-node"), settings(key, tmp_path)
    assert [environment(trainer)["FEEDLINE_ENDPOINT"]] == Access.checked(loaded).endpoints
    assert mounts(trainer)["/run/feedline"]["hostPath"] == mounts(key)["/run/feedline"]["hostPath"]
    assert loaded.group in pod(trainer)["securityContext"]["supplementalGroups"]


def test_a_trainer_reaches_the_pool_by_its_headless_service(tmp_path):
    trainer, loaded = ("Job", "trainer-on-pool"), settings(POOL, tmp_path)
    service, given = OBJECTS["Service", "feedline-pool"]["spec"], environment(trainer)
    port = service["ports"][0]["port"]
    assert service["clusterIP"] == "None"
    assert service["selector"] == OBJECTS[POOL]["spec"]["selector"]["matchLabels"]
    assert given["FEEDLINE_ENDPOINT"] == f"tcp://feedline-pool:{port}"
    assert f"tcp://0.0.0.0:{port}" in loaded.endpoints
    assert {given["FEEDLINE_KEY"], given["FEEDLINE_SERVER_KEY"]} == set(files(trainer))
    assert {loaded.secret_key, *loaded.allowed_keys} < set(files(POOL))


def test_the_pool_takes_real_keys_and_refuses_the_template(tmp_path):
    for name in ("server", "trainer"):
        cli("keygen", tmp_path / name)
    loaded = settings(POOL, tmp_path, keys=tmp_path)
    assert len(Access.checked(loaded).allowed) == 1
    for name, text in OBJECTS["Secret", "feedline-pool-keys"]["stringData"].items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match="is not a key file"):
        Access.checked(loaded)
