"""A package index in a folder, with tiny wheels that a test makes."""

import shutil
from hashlib import sha256
from zipfile import ZipFile, ZipInfo


class Index:
    def __init__(self, folder, cache):
        self.folder = folder
        self.cache = cache  # of what is installed from it
        self.url = folder.as_uri()
        self.add("pip", "1")  # which every real index has

    def add(self, name, version, source="", *, requires=(), files=None):
        """Publish a wheel with one module of that name, whose VERSION is its version."""
        about = f"{name}-{version}.dist-info"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        metadata += [f"Requires-Dist: {each}" for each in requires]
        contents = {
            f"{name}.py": f"VERSION = {version!r}\n{source}",
            **(files or {}),
            f"{about}/METADATA": "\n".join(metadata) + "\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        contents[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{about}/RECORD"])
        (self.folder / name).mkdir(exist_ok=True)
        with ZipFile(self.folder / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in contents.items():
                wheel.writestr(ZipInfo(path), text)
        self.list(name)

    def forget_what_is_installed(self):
        shutil.rmtree(self.cache)

    def list(self, name):
        files = [path for path in sorted((self.folder / name).iterdir()) if path.suffix != ".html"]
        links = [f'<a href="{path.name}#sha256={sha256(path.read_bytes()).hexdigest()}">x</a>' for path in files]
        (self.folder / name / "index.html").write_text("\n".join(links))


def script(*dependencies, body="def f(brief):\n    return 0.5\n"):
    """A Python file that declares its packages as PEP 723 says."""
    return f"# /// script\n# dependencies = {list(dependencies)!r}\n# ///\n{body}"
