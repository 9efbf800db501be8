"""What an output folder already holds, and which of today's inputs it is about."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...io.files import read_json, reading, write_json
from ...io.predictions_file import LINES_FILE, from_line
from ...structures.result import FrameResult
from .sources import Source

INPUTS_FILE = "inputs.json"


class EarlierRun:
    """Empty for a new folder. `states` is the `sources` of its run.json."""

    def __init__(self, folder: Path, states: dict[str, Any]) -> None:
        self.folder, self.states = folder, states
        # By video: where each line starts, by an image's name or a frame's number.
        self.offsets: dict[str, dict[str | int, int]] = defaultdict(dict)
        self.last_time: dict[str, float] = {}
        self.files: dict[str, set[str]] = defaultdict(set)
        self.digests: dict[str, dict[str, str]] = {}
        if states:
            self._index()
            self.digests = (
                read_json(folder / INPUTS_FILE) if (folder / INPUTS_FILE).exists() else {}
            )

    def _index(self) -> None:
        path, offset = self.folder / LINES_FILE, 0
        with reading(path, "predictions"), open(path, "rb+") as file:
            for text in file:
                if not text.endswith(b"\n"):  # A kill has cut the last line.
                    break
                line = json.loads(text)
                video = line["video"]
                self.offsets[video][line["frame"] if "time" in line else line["file"]] = offset
                self.files[video].add(line["file"])
                self.last_time |= {video: line["time"]} if "time" in line else {}
                offset += len(text)
            file.truncate(offset)

    def result(self, video: str, key: str | int) -> FrameResult | None:
        if key not in self.offsets[video]:
            return None
        with open(self.folder / LINES_FILE, "rb") as file:
            file.seek(self.offsets[video][key])
            return from_line(json.loads(file.readline()))

    def assign_names(self, sources: list[Source]) -> None:
        """A source that was begun keeps its name, whatever has moved or been added since."""
        holders = defaultdict(list)
        for name, files in self.files.items():
            for file in files:
                holders[file].append(name)
        taken: set[str] = set()
        new = []
        # Of two copies of one video, that which has the earlier one's name goes on with it.
        for source in sorted(sources, key=lambda source: source.name not in self.files):
            known = dict.fromkeys(name for file in source.digests for name in holders[file])
            fitting = [
                name for name in known if name.casefold() not in taken and self._is(source, name)
            ]
            if fitting:
                source.names = [next((n for n in source.names if n in fitting), fitting[0])]
                taken.add(source.name.casefold())
            else:
                new.append(source)
        for source in new:
            self._name_anew(source, taken)
            taken.add(source.name.casefold())
        for source in sources:
            self.digests[source.name] = self.digests.get(source.name, {}) | source.digests
        write_json(self.folder / INPUTS_FILE, self.digests)

    def _is(self, source: Source, name: str) -> bool:
        """Whether each of its files that has predictions under `name` is still the same."""
        shared = self.files[name] & source.digests.keys()
        if name in self.digests:
            return all(
                self.digests[name].get(file, source.digests[file]) == source.digests[file]
                for file in shared
            )
        if source.images:  # Release 0.1.0 recorded nothing of images, and a video's size.
            return name in source.names or name == source.images[0].parent.name
        return source.digests[source.file].startswith(f"{self.states[name].get('bytes')}-")

    def _name_anew(self, source: Source, taken: set[str]) -> None:
        name = source.name
        if name in self.files and name.casefold() not in taken and not source.is_live:
            if source.images and name not in self.last_time and self._is(source, name):
                return  # More images of the same folder.
            shown = source.images[0].parent if source.images else source.file
            raise UserError(
                f"{shown} is not the input that {self.folder} has as {name}: its content differs. "
                "Choose another output folder."
            )
        used = taken | {name.casefold() for name in self.files}
        source.names = [name for name in source.names if name.casefold() not in used] or [name]
        while source.name.casefold() in used:
            source.names[0] += "+"
