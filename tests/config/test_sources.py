from peerd import Config
from peerd.config.sources import from_file


def test_paths_in_a_file_start_from_its_directory(tmp_path):
    (tmp_path / "names").write_text("a\nb\n")
    (tmp_path / "peer.toml").write_text('fields = "@names"\ningest = "unix:in"\ntoken_file = "t"\nstate_dir = "none"')
    config = Config(**from_file(tmp_path / "peer.toml"))
    assert (config.fields, config.ingest) == (("a", "b"), f"unix:{tmp_path}/in")
    assert (config.token_file, config.state_dir) == (tmp_path / "t", None)


def test_so_does_a_file_in_a_list_of_receivers(tmp_path):
    (tmp_path / "hooks").write_text("http://127.0.0.1:1/hook\n")
    (tmp_path / "peer.toml").write_text('dim = 1\nnotify = ["@hooks"]')
    assert Config(**from_file(tmp_path / "peer.toml")).notify == ("http://127.0.0.1:1/hook",)
