"""The options of a Beam job. Beam itself is imported only by the stages."""

import argparse
import io
import json
import re
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

from churncore.console import note
from churncore.errors import ChurncastError, unwrapped
from churncore.flows import BeamFlow

# Beam's default runner would download a program, so the in-process one is named.
_IN_PROCESS = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
_PACKAGES = ("churncast", "churncore", "preprocessor", "serving", "trainer")


@dataclass(frozen=True)
class Runner:
    """Where a pipeline runs, as Beam's own flags. A later flag overrides an earlier one."""

    flags: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()
    """The options that are set to false. Only Beam knows which flag, if any, says so."""

    @classmethod
    def of(cls, options: Mapping[str, Any], flags: Sequence[str] = ()) -> "Runner":
        """The runner of a config's `beam` section, and of flags that override it."""
        own, switched_off = [], []
        for key, value in options.items():
            for item in value if isinstance(value, list) else [value]:
                text = item if isinstance(item, str) else json.dumps(item)
                if text.lower() == "false":
                    switched_off.append(key)
                else:
                    own.append(f"--{key}" if text.lower() == "true" else f"--{key}={text}")
        return cls((*own, *flags), tuple(switched_off))

    def __post_init__(self) -> None:
        # Beam drops what it does not know, so a mistyped option of ours would pass in silence.
        if (
            self.flags
            and self.option("runner") is None
            and not self.flags[0].startswith("--direct_")
        ):
            raise ChurncastError(
                f"{self.flags[0]} is not an argument of this command. Beam's flags need --runner."
            )

    def option(self, name: str) -> str | None:
        """The value of a flag."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(f"--{name}")
        value: str | None = getattr(parser.parse_known_args(self.flags)[0], name)
        return value

    @property
    def is_remote(self) -> bool:
        """Whether the workers are other machines."""
        name = (self.option("runner") or _IN_PROCESS).lower()
        return not any(local in name for local in ("fnapi", "direct", "prism"))

    @property
    def only_stages(self) -> bool:
        """Whether the job is saved as a template, and not run."""
        return self.option("template_location") is not None

    def refuse_local(self, *paths: str | None) -> None:
        """Refuse a path that the workers could not reach."""
        for path in filter(None, paths):
            if self.is_remote and "://" not in path:
                raise ChurncastError(
                    f"{path} is on this machine, where the runner's workers cannot reach it. Use gs://."
                )

    @contextmanager
    def flow(self, beam: Any) -> Iterator[BeamFlow]:
        """A pipeline to add steps to, which runs at the end of the block."""
        known = _beam_options(beam)
        _refuse_false_after_a_switch(self.flags, known)
        off = [flag for name in self.switched_off for flag in _flags_for_false(name, known)]
        with (
            unwrapped(),
            self.arguments() as arguments,
            beam.Pipeline(argv=[*off, *arguments]) as pipeline,
        ):
            yield BeamFlow(beam, pipeline)

    @contextmanager
    def arguments(self) -> Iterator[list[str]]:
        """The pipeline's flags. Remote workers get this very code, unless their image has it."""
        arguments = [f"--runner={_IN_PROCESS}", *self.flags]
        if "no_pipeline_type_check" not in self.switched_off:
            arguments.insert(0, "--no_pipeline_type_check")
        if not self.is_remote or self.option("sdk_container_image") or self.option("setup_file"):
            yield arguments
            return
        with tempfile.TemporaryDirectory() as folder:
            yield [*arguments, f"--extra_package={_source_package(Path(folder))}"]


def _beam_options(beam: Any) -> list[argparse.Action]:
    """Every option of Beam's own parser."""
    parsers: list[argparse.ArgumentParser] = []
    options = beam.options.pipeline_options.PipelineOptions([])
    options.get_all_options(add_extra_args_fn=parsers.append)
    return parsers[0]._actions


def _flags_for_false(name: str, known: Sequence[argparse.Action]) -> list[str]:
    """The flags that set an option to false, which are none if leaving it out does that."""
    options = [one for one in known if one.dest == name or f"--{name}" in one.option_strings]
    if not options:
        note(f"Beam has no option {name!r}, so --{name}=false is left for the runner to read.")
        return [f"--{name}=false"]
    for option in options:
        if option.dest == name and option.const is False:
            return [option.option_strings[0]]
    # Either it is off by default, or it is itself a negation, such as `no_use_public_ips`.
    if options[0].default is False or options[0].const is False:
        return []
    raise ChurncastError(
        f"beam.{name} cannot be false, since Beam has no flag that turns it off. "
        "Remove it, or give it a value."
    )


def _refuse_false_after_a_switch(flags: Sequence[str], known: Sequence[argparse.Action]) -> None:
    """Beam would read `--use_public_ips false` as turning the option on."""
    switches = {flag for option in known if option.nargs == 0 for flag in option.option_strings}
    for flag, following in pairwise(flags):
        if flag in switches and following.lower() == "false":
            opposite = f"--no_{flag.removeprefix('--')}"
            cure = f"Write {opposite}." if opposite in switches else "Leave both words out."
            raise ChurncastError(f"{flag} takes no value, so Beam would ignore the false. {cure}")


def _source_package(folder: Path) -> Path:
    """The installed packages as a source distribution. An installed wheel has no `setup.py`."""
    version, root = metadata.version("churncast"), Path(__file__).parent.parent
    needed = (
        re.split(r"[<>=;\s]", requirement)[0]
        for requirement in metadata.requires("churncast") or ()
        if "extra ==" not in requirement or 'extra == "gcp"' in requirement
    )
    # Workers must unpickle what this process pickles, so they get the versions that it has.
    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    pins = {name: installed.get(name.partition("[")[0].lower()) for name in needed}
    requirements = [f"{name}=={pin}" if pin else name for name, pin in pins.items()]
    setup = (
        "from setuptools import find_packages, setup\n"
        f"setup(name='churncast', version={version!r}, packages=find_packages(), "
        f"install_requires={requirements!r})\n"
    ).encode()
    top, path = f"churncast-{version}", folder / f"churncast-{version}.tar.gz"
    with tarfile.open(path, "w:gz", dereference=True) as archive:
        for file in (file for package in _PACKAGES for file in (root / package).rglob("*.py")):
            archive.add(file, f"{top}/{file.relative_to(root).as_posix()}")
        entry = tarfile.TarInfo(f"{top}/setup.py")
        entry.size = len(setup)
        archive.addfile(entry, io.BytesIO(setup))
    return path
