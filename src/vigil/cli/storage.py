"""The options that say where the database is."""

from pathlib import Path

import click
import platformdirs

from vigil.cli.options import SecretSetting, setting

data_dir_option = setting(
    "--data-dir",
    "Where the SQLite database and its master key are kept.",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_data_path("vigil"),
    show_default="your platform's data directory",
)
database_url_option = setting(
    "--database-url",
    "Use PostgreSQL: postgresql://user:password@host/database, env:NAME or file:PATH.",
    SecretSetting,
    metavar="URL",
)
