"""The options that say where the database is."""

from pathlib import Path

import click
import platformdirs

from vigil.cli.options import SecretSetting, Setting

data_dir_option = click.option(
    "--data-dir",
    cls=Setting,
    envvar="VIGIL_DATA_DIR",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_data_path("vigil"),
    show_default="your platform's data directory",
    help="Where the SQLite database and its master key are kept.",
)
database_url_option = click.option(
    "--database-url",
    cls=SecretSetting,
    envvar="VIGIL_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    help="Use PostgreSQL: postgresql://user:password@host/database, env:NAME or file:PATH.",
)
