"""Downloads, checked against a known checksum."""

from pathlib import Path

import pooch

from tta.errors import InputError


def download(url: str, md5: str, folder: Path) -> Path:
    """The file at `url`, fetched into `folder` unless a whole copy is there already."""
    name = url.rsplit("/", 1)[-1]
    remedy = "Try again, or get the file another way and import it with `--from PATH`."
    try:
        return Path(pooch.retrieve(url, f"md5:{md5}", name, folder, progressbar=True))
    except ValueError as error:
        raise InputError(
            f"What {url} sent does not have the MD5 checksum {md5}: it may be an error page or "
            f"half of {name}. {remedy}"
        ) from error
    except OSError as error:
        raise InputError(f"Could not download {url} ({type(error).__name__}). {remedy}") from error
