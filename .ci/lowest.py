"""Print the lowest declared version of everything that users install, as pip requirements."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
groups = [
    project["dependencies"],
    *(extras[name] for name in extras.keys() - {"test", "dev", "docs"}),
]
print(
    *sorted(item.replace(">=", "==") for group in groups for item in group if ">=" in item),
    sep="\n",
)
