import click
import pytest

from peerd.cli import group
from peerd.cli.options import setting_options
from peerd.config.options import ModelOptions, Options
from tests.cli.runner import invoke


def gathered(model, arguments, env=None):
    seen = []

    @click.command()
    @setting_options(model)
    def command(options):
        seen.append(options)

    invoke(command, arguments, env=env, catch_exceptions=False)
    return seen[0]


def test_flags_override_variables_which_override_the_file(tmp_path):
    (tmp_path / "peer.toml").write_text('k = 1\nwindow = 1\ntier = 1\nname = "a"\nkey_file = "key"\nno_auth = true')
    env = {"PEERD_K": "2", "PEERD_WINDOW": "2", "PEERD_NAME": "", "PEERD_CONFIG": str(tmp_path / "peer.toml")}
    options = gathered(Options, ["--k", "0"], env)
    assert (options.k, options.window, options.tier, options.name, options.no_auth) == (0, 2, 1, "a", True)
    assert options.key_file == tmp_path / "key"


def test_a_repeated_list_flag_loses_nothing():
    options = gathered(Options, ["--join", "1,2", "--join", "3", "--bounds", "a=0:1", "--bounds", "b=:2"])
    assert options.join == ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3")
    assert options.bounds == {"a": (0, 1), "b": (float("-inf"), 2)}


def test_a_peers_file_serves_a_command_that_takes_only_model_settings(tmp_path):
    (tmp_path / "peer.toml").write_text('k = 3\nlisten = "none"')
    assert gathered(ModelOptions, ["--config", str(tmp_path / "peer.toml")]).given() == {"k": 3}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--windw", "5"], "--window"),
        (["run", "--config", "typo.toml"], "Did you mean 'key_file'"),
        (["run", "--config", "broken.toml"], "is not TOML"),
        (["run", "--config", "absent.toml"], "cannot read"),
        (["run", "--dim", "2", "--listen", "0.0.0.0:0"], "keygen"),
        (["run"], "--fields"),
        (["rnu"], "Did you mean 'run'"),
    ],
)
def test_wrong_usage_exits_2_in_two_lines(arguments, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.toml").write_text('key-file = "key"')
    (tmp_path / "broken.toml").write_text("k: 3")
    result = invoke(group, arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr
    assert len(result.stderr.splitlines()) <= 2
