from bot.store import vault
from tests.fakes.machines import config_in


async def test_the_key_file_is_read_at_the_start_and_not_for_each_copy(either_database, tmp_path):
    config = config_in(tmp_path, None)
    config.state_dir.mkdir(exist_ok=True)
    (config.state_dir / "copy").write_text("kept")
    await either_database.do(vault.enrol, config)
    (key := config.state_dir / "vault.key").unlink()
    await either_database.do(vault.put, config, "copy")
    assert await either_database.do(lambda tx: list(vault.read(tx, config, "copy"))) == [b"kept"] and not key.exists()
    await either_database.do(vault.enrol, config)
    assert key.exists()
