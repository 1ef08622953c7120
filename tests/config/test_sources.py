from peerd import Config
from peerd.config.sources import from_file


def test_paths_in_a_file_start_from_its_directory(tmp_path):
    (tmp_path / "names").write_text("a\nb\n")
    (tmp_path / "peer.toml").write_text('fields = "@names"\ningest = "unix:in"\ntoken_file = "t"\nstate_dir = "none"')
    config = Config(**from_file(tmp_path / "peer.toml"))
    assert (config.fields, config.ingest) == (("a", "b"), f"unix:{tmp_path}/in")
    assert (config.token_file, config.state_dir) == (tmp_path / "t", None)
