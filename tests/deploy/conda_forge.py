"""Installs programs from conda-forge: `conda_forge.py FOLDER FINAL_FOLDER PACKAGE…`.

They are put in FOLDER, and made to run from FINAL_FOLDER, which is the same unless FOLDER is in an image.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(folder, final_folder, *packages):
    with tempfile.TemporaryDirectory() as cache:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            target_prefix=Path(folder),
            alternative_target_prefix=Path(final_folder),
            cache_dir=Path(cache, "packages"),
            execute_link_scripts=False,
            show_progress=False,
        )


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
