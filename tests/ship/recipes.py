"""The recipes in examples/, each turned into what `podman run` needs for its containers."""
import dataclasses

import yaml

from support.base import SOURCE

FOLDER = SOURCE / "examples/sidecar"
PROPAGATION = {"Bidirectional": "rshared", "HostToContainer": "rslave", None: "rw"}


@dataclasses.dataclass
class Container:
    flags: list
    volumes: list  # of (source, place in the container, mode)
    arguments: list
    probes: list
    image: str = "gsymfs"


def load(name, folder=FOLDER):
    """The file's documents."""
    return list(yaml.safe_load_all((folder / name).read_text()))


def from_compose(service):
    flags = [f"--{flag}={value}" for key, flag in (("devices", "device"), ("cap_drop", "cap-drop"),
                                                   ("cap_add", "cap-add"), ("security_opt", "security-opt"))
             for value in service.get(key, [])]
    flags += ["--read-only"] * service.get("read_only", False) + [f"--user={service.get('user', 0)}"]
    flags += [f"--memory={service['mem_limit']}"] if "mem_limit" in service else []
    return Container(flags, [tuple(f"{volume}:rw".split(":")[:3]) for volume in service["volumes"]],
                     service.get("command", []), [service["healthcheck"]["test"][1:]] if "healthcheck" in service else [],
                     service["image"])


def from_kubernetes(container):
    context = container["securityContext"]
    flags = [f"--user={context.get('runAsUser', 0)}:{context.get('runAsGroup', 0)}",
             *(f"--cap-drop={name}" for name in context.get("capabilities", {}).get("drop", [])),
             *(f"--cap-add={name}" for name in context.get("capabilities", {}).get("add", [])),
             *["--security-opt=no-new-privileges"] * (not context.get("allowPrivilegeEscalation", True)),
             *["--privileged"] * context.get("privileged", False),
             *["--read-only"] * context.get("readOnlyRootFilesystem", False)]
    flags += [f"--env={variable['name']}={variable['value']}" for variable in container.get("env", [])]
    if "resources" in container:
        flags.append(f"--memory={container['resources']['limits']['memory'].removesuffix('i').lower()}")
    volumes = [(volume["name"], volume["mountPath"],
                "ro" if volume.get("readOnly") else PROPAGATION[volume.get("mountPropagation")])
               for volume in container["volumeMounts"]]
    return Container(flags, volumes, container.get("args", []),
                     [probe["exec"]["command"] if "exec" in probe else probe["httpGet"]
                      for key, probe in container.items() if key.endswith("Probe")],
                     container["image"])
