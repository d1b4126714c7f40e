"""Finding a data set's two files in a folder, in a zip file, or behind a URL of either."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath

import httpx
from rich.progress import Progress

from .records import MoviesError

PAIRS = [("movies.dat", "ratings.dat"), ("movies.csv", "ratings.csv"), ("u.item", "u.data")]


def locate(source: str, scratch: Path, progress: Progress) -> tuple[Path, Path]:
    """The movies file and the ratings file. Downloads and unpacked files go into `scratch`."""
    if source.lower().startswith(("http://", "https://")):
        try:
            _fetch(httpx.URL(source), scratch, progress)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise MoviesError(f"Can't download {source}: {error}") from None
        folder = scratch
    elif (folder := Path(source).expanduser()).is_file():
        _unpack(folder, scratch, source)
        folder = scratch
    elif not folder.is_dir():
        raise MoviesError(f"{source} doesn't exist. Give a folder, a zip file, or a URL of either.")

    for movies, ratings in PAIRS:
        if (folder / movies).is_file() and (folder / ratings).is_file():
            return folder / movies, folder / ratings
    wanted = ", or ".join(" and ".join(pair) for pair in PAIRS)
    raise MoviesError(f"Found no data set in {source}. It needs {wanted}.")


def _fetch(url: httpx.URL, scratch: Path, progress: Progress) -> None:
    with httpx.Client(follow_redirects=True, timeout=30) as client:
        if url.path.lower().endswith(".zip"):
            if not _download(client, url, scratch / "download.zip", progress):
                raise MoviesError(f"Can't download {url}: it was not found (404).")
            _unpack(scratch / "download.zip", scratch, str(url))
            return
        for pair in PAIRS:
            urls = {name: url.copy_with(path=f"{url.path.rstrip('/')}/{name}") for name in pair}
            if all(_download(client, each, scratch / name, progress) for name, each in urls.items()):
                return


def _download(client: httpx.Client, url: httpx.URL, target: Path, progress: Progress) -> bool:
    """False if there is no such file."""
    with client.stream("GET", url) as response:
        if response.status_code == 404:
            return False
        if not response.is_success:
            raise MoviesError(f"Can't download {url}: {response.status_code} {response.reason_phrase}.")
        size = response.headers.get("Content-Length")
        task = progress.add_task(f"Downloading {target.name}", total=int(size) if size else None)
        with target.open("wb") as out:
            for chunk in response.iter_bytes():
                out.write(chunk)
                progress.update(task, completed=response.num_bytes_downloaded)
    return True


def _unpack(archive: Path, scratch: Path, source: str) -> None:
    try:
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.namelist():
                # By base name, so that no member chooses where it is written.
                name = PurePosixPath(member).name
                if not any(name in pair for pair in PAIRS):
                    continue
                if (scratch / name).exists():
                    raise MoviesError(f"{source} holds more than one {name}. Unpack it, and give one folder.")
                with zipped.open(member) as packed, open(scratch / name, "wb") as out:
                    shutil.copyfileobj(packed, out)
    except zipfile.BadZipFile:
        raise MoviesError(f"{source} is not a whole zip file. Give one, or the data set's folder.") from None
