"""Building the options of a Beam pipeline from the config and the command line.

Beam itself is imported only for a job that has such options.
"""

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

from churncore.config.locations import database_table
from churncore.console import note
from churncore.errors import ChurncastError, unwrap_beam_errors
from churncore.execution.flow import BeamFlow, Flow
from churncore.execution.remote_jobs import check_image, wait_for

# Beam's default runner would download a program, so the in-process one is named.
_IN_PROCESS = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
_PACKAGES = ("churncast", "churncore", "preprocessor", "serving", "trainer")


@dataclass(frozen=True)
class Runner:
    """Where and how a pipeline runs, as Beam flags. A later flag overrides an earlier one."""

    flags: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()
    """The options that are set to false. Finding their flags, if any, needs Beam's parser."""

    @classmethod
    def of(cls, options: Mapping[str, Any], flags: Sequence[str] = ()) -> Runner:
        """Build a runner from a config's `beam` section and command-line flags that override it."""
        config_flags, switched_off = [], []
        for key, value in options.items():
            for item in value if isinstance(value, list) else [value]:
                text = item if isinstance(item, str) else json.dumps(item)
                if text.lower() == "false":
                    switched_off.append(key)
                elif text.lower() == "true":
                    config_flags.append(f"--{key}")
                else:
                    config_flags.append(f"--{key}={text}")
        return cls((*config_flags, *flags), tuple(switched_off))

    def __post_init__(self) -> None:
        # Beam ignores unknown flags, so a mistyped churncast option would otherwise go unnoticed.
        if (
            self.flags
            and self.option("runner") is None
            and not self.flags[0].startswith("--direct_")
        ):
            raise ChurncastError(
                f"{self.flags[0]} is not an argument of this command. To change a setting, write "
                "--set KEY=VALUE. Beam's flags need --runner."
            )

    def option(self, name: str) -> str | None:
        """Return the value of the flag `--<name>`, or None if it is not given."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(f"--{name}")
        value: str | None = getattr(parser.parse_known_args(self.flags)[0], name)
        return value

    @property
    def is_remote(self) -> bool:
        """Whether the workers run on other machines."""
        name = (self.option("runner") or _IN_PROCESS).lower()
        return not any(local in name for local in ("fnapi", "direct", "prism"))

    @property
    def is_template(self) -> bool:
        """Whether the job is only saved as a Dataflow template, and not run."""
        return self.option("template_location") is not None

    def refuse_local(self, *paths: str | None) -> None:
        """Raise `ChurncastError` if the workers are remote and any of these paths is local."""
        for path in filter(None, paths):
            if self.is_remote and (table := database_table(path)):
                raise ChurncastError(
                    f"{table}: only a local run reads and writes SQL databases. Leave out "
                    "Beam's flags, or export the table to gs://."
                )
            if self.is_remote and "://" not in path:
                raise ChurncastError(
                    f"{path} is on this machine, where the runner's workers cannot reach it. Use gs://."
                )

    @contextmanager
    def flow(self) -> Iterator[Flow]:
        """Yield a flow to add steps to. With Beam's flags, they run at the end of the block."""
        if not (self.flags or self.switched_off):
            yield Flow()  # Beam would run the same steps in this process, after seconds of set-up.
            return
        with self.beam_flow() as flow:
            yield flow

    @contextmanager
    def beam_flow(self) -> Iterator[BeamFlow]:
        """Yield a `BeamFlow` to add steps to, and run its pipeline at the end of the block."""
        import apache_beam as beam

        known = _beam_options(beam)
        _refuse_false_after_a_switch(self.flags, known)
        off = [flag for name in self.switched_off for flag in _flags_for_false(name, known)]
        if self.is_remote and (image := self.option("sdk_container_image")):
            check_image(image, beam.__version__)
        own_wait = ["--no_wait_until_finish"] if self.is_remote else []
        with (
            unwrap_beam_errors(),
            self.arguments() as arguments,
            beam.Pipeline(argv=[*off, *arguments, *own_wait]) as pipeline,
        ):
            yield BeamFlow(beam, pipeline)
        if own_wait:
            wait_for(pipeline.result, self.option("project"), self.option("region"))

    @contextmanager
    def arguments(self) -> Iterator[list[str]]:
        """Yield the pipeline's command-line flags.

        Remote workers are sent a temporary source package of the installed churncast, unless a
        container image or a setup file is given.
        """
        arguments = [f"--runner={_IN_PROCESS}", *self.flags]
        if "no_pipeline_type_check" not in self.switched_off:
            arguments.insert(0, "--no_pipeline_type_check")
        if not self.is_remote or self.option("sdk_container_image") or self.option("setup_file"):
            yield arguments
            return
        with tempfile.TemporaryDirectory() as folder:
            yield [*arguments, f"--extra_package={_source_package(Path(folder))}"]


def _beam_options(beam: Any) -> list[argparse.Action]:
    """Return every option that Beam's argument parser defines."""
    parsers: list[argparse.ArgumentParser] = []
    options = beam.options.pipeline_options.PipelineOptions([])
    options.get_all_options(add_extra_args_fn=parsers.append)
    return parsers[0]._actions


def _flags_for_false(name: str, known: Sequence[argparse.Action]) -> list[str]:
    """Return the flags that set an option to false: none, if omitting the option does that."""
    options = [
        option for option in known if option.dest == name or f"--{name}" in option.option_strings
    ]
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
    """Refuse flags such as `--use_public_ips false`, which Beam reads as turning it on."""
    switches = {flag for option in known if option.nargs == 0 for flag in option.option_strings}
    for flag, following in pairwise(flags):
        if flag in switches and following.lower() == "false":
            opposite = f"--no_{flag.removeprefix('--')}"
            cure = f"Write {opposite}." if opposite in switches else "Leave both words out."
            raise ChurncastError(f"{flag} takes no value, so Beam would ignore the false. {cure}")


def _source_package(folder: Path) -> Path:
    """Pack the installed churncast into a source distribution in `folder`, and return its path.

    A `setup.py` is generated for it, since an installed wheel has none.
    """
    version, root = metadata.version("churncast"), Path(__file__).parents[2]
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
